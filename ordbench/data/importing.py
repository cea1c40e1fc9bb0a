"""Imports a listing as a data set. If the import fails, it leaves nothing behind."""

import hashlib
import itertools
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ordbench.data.building import audit
from ordbench.data.building.destination import check_destination, staging
from ordbench.data.building.encoding import Encoded, encode_all, natural_size
from ordbench.data.building.groups import with_one_spelling
from ordbench.data.building.labels import cuts_of, rank
from ordbench.data.building.leakage import nearest_neighbour
from ordbench.data.building.near_copies import Thumbnails, with_near_copies
from ordbench.data.building.splits import UNUSED, given_sides, linked, make_folds, straddling
from ordbench.data.images import Framing
from ordbench.data.listing import SPLITS, Item, Listing, Protocol
from ordbench.data.manifest import CONTACT_SHEET, INDEX, MANIFEST, Dataset, File, Index, Manifest
from ordbench.data.options import DEFAULT_OPTIONS, ImportOptions, parse_size
from ordbench.data.shards import Sample, write_shard
from ordbench.errors import InputError, count, some
from ordbench.remote import Remote, locate

# Small shards keep streaming's memory small. They also decide its batches: see batches.REVISION.
SHARD_PIXEL_BYTES = 16 * 2**20
SHARD_IMAGES = 2000
LEAKAGE_NOTE = "Some groups lie in more than one split, which flatters the scores."
SUSPICION_NOTE = "The audit suspects leakage between the splits, which would flatter the scores."
MOST_SHOWN = 10


def import_dataset(
    listing: Listing,
    out: Path | Remote,
    options: ImportOptions = DEFAULT_OPTIONS,
    on_image: Callable[[], None] = lambda: None,
) -> Dataset:
    """Resize, split and audit the listed images, and write them as shards.

    Args:
        listing: The labelled images.
        out: The folder or URL to create.
        options: The flags of `shard`.
        on_image: Called after each image, to show progress.
    """
    check_destination(out, options.overwrite)
    protocol = options.protocol(listing.protocol)
    if not listing.items:
        raise _refusal(listing.problems, nothing_left=True)
    like = Dataset.open(locate(str(options.like))).manifest if options.like else None
    if like and not (options.order or options.bins):
        bins = cuts_of(like.ranks)
        options = replace(options, bins=bins, order=() if bins else like.ranks)
    order = options.order or listing.order
    ranked = rank(listing.items, order, options.bins, options.drop, options.skip_bad, options.steps)
    scale = ranked.scale
    items, spellings = with_one_spelling(ranked.items)
    sides = given_sides(items, protocol)
    leaks = straddling([_group(item) for item in items], sides) if sides else {}
    if leaks and not options.allow_leakage:
        found = " ".join([audit.describe_leaks(leaks), *listing.grouping, *spellings])
        raise InputError(
            f"{found} Leakage makes scores look too good. Fix the splits, draw new ones with "
            "--folds or --partitions, or pass --allow-leakage."
        )
    asked = like.framing if like else _asked_framing(listing, items, options)
    asked = asked.overridden(options.bits, options.page)
    may_pad = not (options.fit or like)

    with staging(out, options.overwrite) as folder, tempfile.TemporaryFile(dir=folder) as spool:
        images, unreadable, framing = encode_all(items, asked, may_pad, spool, on_image)
        skipped = [*listing.problems, *ranked.problems, *unreadable]
        if not images or (skipped and not options.skip_bad):
            raise _refusal(skipped, nothing_left=not images)

        drops_copies = bool(sides) and not options.allow_leakage
        arranged = _arrange(images, scale.rank_of, protocol, options.seed, drops_copies)
        images, index = arranged.images, arranged.index
        alarms = list(nearest_neighbour(index, [image.thumbnail for image in images]))
        if alarms and not options.allow_leakage:
            raise InputError(f"{alarms[0]} If the task is that easy, pass --allow-leakage.")
        folds = tuple(index.count(fold, len(scale.names)) for fold in range(len(index.splits)))
        index.write(folder / INDEX)
        findings = audit.audit(images, index, leaks, arranged.copies, alarms)
        caution = LEAKAGE_NOTE if leaks else SUSPICION_NOTE if findings.suspected_leakage else ""
        manifest = Manifest(
            digest=_digest(images, index, framing.size, len(scale.names)),
            ranks=scale.names,
            size=framing.size,
            fit=framing.fit,
            crop_borders=framing.crop_borders,
            bits=framing.bits,
            bits_are_found=framing.bits_are_found,
            page=framing.page,
            dicom_revision=framing.dicom_revision,
            grouped=images[0].item.group is not None,
            protocol=arranged.protocol,
            folds=folds,
            index=File.describe(folder / INDEX, len(images)),
            shards=tuple(_write_shards(folder, images, index, framing.size, spool)),
            origin=listing.origin,
            note=f"{listing.note} {caution}".strip(),
            warnings=(
                *listing.warnings,
                *listing.grouping,
                *ranked.warnings,
                *spellings,
                *_unused_choices(items[0], protocol, options),
                *_describe_unused(arranged.unused),
                *audit.describe_audit(findings, folds, scale.names),
                *audit.describe_framing(images, asked, framing),
            ),
            skipped=tuple(skipped),
            audit=findings,
            keeps_originals=not (framing.crop_borders or any(i.is_resized for i in images)),
        )
        sheet = audit.contact_sheet(index, scale.names, lambda row: images[row].png(spool))
        (folder / CONTACT_SHEET).write_bytes(sheet)
        (folder / MANIFEST).write_bytes(manifest.to_bytes())
    return Dataset(out, manifest)


def _asked_framing(listing: Listing, items: Sequence[Item], options: ImportOptions) -> Framing:
    return Framing(
        parse_size(options.size) if options.size else natural_size(items),
        options.fit or "stretch",
        listing.crop_borders if options.crop_borders is None else options.crop_borders,
    )


def _unused_choices(item: Item, protocol: Protocol, options: ImportOptions) -> Iterator[str]:
    if protocol.pinned or (item.split is None and item.fold is None):
        return
    if protocol.test_only:
        yield "The given splits or folds were ignored, and all images are test images."
    elif protocol.folds or protocol.partitions:
        yield "The given splits or folds were ignored, and all images were split again."
    elif options.test_share or (options.val_share and item.split):
        yield "--test-share and --val-share apply only to splits that are not given."


def _refusal(problems: Sequence[str], nothing_left: bool) -> InputError:
    lines = "".join(f"\n  {problem}" for problem in problems[:MOST_SHOWN])
    if problems[MOST_SHOWN:]:
        lines += f"\n  and {len(problems) - MOST_SHOWN:,} more"
    if nothing_left:
        return InputError(f"there is no image that can be imported.{lines}")
    return InputError(
        f"{count(len(problems), 'image')} cannot be imported:{lines}\n"
        "Fix them, or pass --skip-bad to leave them out."
    )


def _group(item: Item) -> str:
    return item.image if item.group is None else item.group


def _describe_unused(images: Sequence[str]) -> Iterator[str]:
    if images:
        yield (
            f"Took {count(len(images), 'image')} out of training and validation, as copies or near "
            f"copies of test images: {some(images, 3)}. --allow-leakage keeps them."
        )


@dataclass(frozen=True)
class _Arranged:
    images: list[Encoded]
    """In the order of the shards."""
    index: Index
    copies: NDArray[np.intp]
    """The number of each image's set of copies and near copies."""
    protocol: str
    unused: list[str]
    """The images that some fold leaves out, as copies of its test images."""


def _arrange(
    images: Sequence[Encoded],
    rank_of: dict[str, int],
    protocol: Protocol,
    seed: int,
    drops_copies: bool,
) -> _Arranged:
    """Split and shuffle the images."""
    items = [image.item for image in images]
    ranks = np.array([rank_of[item.label] for item in items], dtype=np.int64)
    groups = np.array([_group(item) for item in items], dtype=object)
    digests = [image.pixel_digest for image in images]
    near = Thumbnails([image.thumbnail for image in images]).near_copies()
    copies = linked(digests, near.tolist())
    units = with_near_copies(linked(groups, digests), copies, ranks)
    unwanted = with_near_copies(linked(digests), copies, ranks) if drops_copies else None
    folds, splitting = make_folds(items, ranks, units, protocol, seed, unwanted)
    names = np.array([item.image for item in items], dtype=object)
    is_unused = np.array(folds) == UNUSED
    kept = np.flatnonzero(~is_unused.all(0)).tolist()
    order = sorted(kept, key=lambda i: hashlib.sha256(names[i].encode()).digest())
    if len(folds) == 1:
        order.sort(key=lambda i: SPLITS.index(folds[0][i]))
    index = Index(names[order], groups[order], ranks[order], tuple(fold[order] for fold in folds))
    unused = sorted(names[is_unused.any(0)])
    return _Arranged([images[i] for i in order], index, copies[order], splitting, unused)


def _digest(images: Sequence[Encoded], index: Index, size: tuple[int, int], num_ranks: int) -> str:
    columns = (index.images, index.groups, index.ranks, *index.splits)
    content = [size, num_ranks, [i.pixel_digest for i in images], *(c.tolist() for c in columns)]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _write_shards(
    folder: Path, images: Sequence[Encoded], index: Index, size: tuple[int, int], spool: IO[bytes]
) -> Iterator[File]:
    """Write the shards. With a single fold, each holds one split and is named after it."""
    step = min(SHARD_IMAGES, max(1, SHARD_PIXEL_BYTES // (3 * size[0] * size[1])))
    names = index.splits[0] if len(index.splits) == 1 else ["all"] * len(images)
    for name, run in itertools.groupby(range(len(images)), names.__getitem__):
        rows = list(run)
        for number, start in enumerate(range(0, len(rows), step)):
            samples = (
                Sample(r, images[r].png(spool), index.ranks[r], index.images[r], index.groups[r])
                for r in rows[start : start + step]
            )
            yield write_shard(folder / f"{name}-{number:05d}.tar", samples)
