"""From a listing to a whole data set on disk, or to nothing."""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from ordbench.data.audit import audit
from ordbench.data.encoding import Encoded, encode_all, natural_size
from ordbench.data.images import Fit
from ordbench.data.listing import SPLITS, Item, Listing, Split
from ordbench.data.manifest import INDEX, MANIFEST, Dataset, File, Fold, Index, Manifest
from ordbench.data.ranks import make_scale
from ordbench.data.shards import Sample, write_shard
from ordbench.data.splits import complete_splits, straddling
from ordbench.errors import InputError, count, some

SHARD_PIXEL_BYTES = 128 * 2**20
SHARD_IMAGES = 10_000
LEAKAGE_NOTE = "Some groups lie in more than one split, which flatters the scores."


@dataclass(frozen=True)
class ImportOptions:
    size: int | None = None
    fit: Fit = "stretch"
    order: Sequence[str] | None = None
    seed: int = 0
    skip_bad: bool = False
    allow_leakage: bool = False
    overwrite: bool = False
    note: str = ""


def import_dataset(
    listing: Listing,
    out: Path,
    options: ImportOptions = ImportOptions(),
    on_image: Callable[[], None] = lambda: None,
) -> Dataset:
    _check_destination(out, options.overwrite)
    if not listing.items:
        raise _refusal(listing.problems, nothing_left=True)
    scale = make_scale((item.label for item in listing.items), options.order)
    leakage = _check_given_splits(listing.items, options)
    warnings = [*listing.warnings, *scale.warnings, *leakage]
    size = (options.size, options.size) if options.size else natural_size(listing.items)

    with _staging(out) as folder, tempfile.TemporaryFile(dir=folder) as spool:
        images, unreadable = encode_all(listing.items, size, options.fit, spool, on_image)
        skipped = [*listing.problems, *unreadable]
        if not images or (skipped and not options.skip_bad):
            raise _refusal(skipped, nothing_left=not images)

        images, index = _arrange(images, scale.rank_of, options.seed)
        fold = _count(index, len(scale.names))
        index.write(folder / INDEX)
        manifest = Manifest(
            digest=_digest(images, index, size, len(scale.names)),
            ranks=scale.names,
            size=size,
            fit=options.fit,
            grouped=images[0].item.group is not None,
            folds=(fold,),
            index=File.describe(folder / INDEX, len(images)),
            shards=tuple(_write_shards(folder, images, index, size, spool)),
            origin=listing.origin,
            note=f"{options.note} {LEAKAGE_NOTE}".strip() if leakage else options.note,
            warnings=(*warnings, *audit(images, list(index.splits[0]), fold, scale.names)),
            skipped=tuple(skipped),
        )
        (folder / MANIFEST).write_bytes(manifest.to_bytes())
    return Dataset(out, manifest)


def _check_destination(out: Path, overwrite: bool) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    own = out.is_dir() and all(
        path.name in (MANIFEST, INDEX) or any(path.match(f"{split}-*.tar") for split in SPLITS)
        for path in out.iterdir()
    )
    if not (own and (out / MANIFEST).exists()):
        raise InputError(f"{out} exists and holds other files than a data set. Name a new folder.")
    if not overwrite:
        raise InputError(f"{out} already holds a data set. Name a new folder, or pass --overwrite.")


def _check_given_splits(items: Sequence[Item], options: ImportOptions) -> list[str]:
    unmarked = [item.image for item in items if item.split is None]
    if 0 < len(unmarked) < len(items):
        raise InputError(
            f"some images lie in split folders, but {some(unmarked)} do not. "
            "Move them, or add a split column to the table."
        )
    leaks = straddling([_group(item) for item in items], [item.split or "train" for item in items])
    if not leaks:
        return []
    leakage = f"Found {count(len(leaks), 'group')} in more than one split: {some(leaks)}."
    if not options.allow_leakage:
        raise InputError(f"{leakage} That flatters scores. Mend it, or pass --allow-leakage.")
    return [leakage]


def _refusal(problems: Sequence[str], nothing_left: bool) -> InputError:
    lines = "".join(f"\n  {problem}" for problem in problems)
    if nothing_left:
        return InputError(f"there is no image that can be imported.{lines}")
    return InputError(
        f"{count(len(problems), 'image')} cannot be imported:{lines}\n"
        "Mend them, or pass --skip-bad to leave them out."
    )


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """A hidden folder that becomes `out` if the block succeeds, and vanishes otherwise."""
    out = out.resolve()
    nearest = next(parent for parent in out.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=nearest) as scratch:
        folder = Path(scratch) / "new"
        folder.mkdir()
        yield folder
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.exists():
            out.rename(Path(scratch) / "old")
        folder.rename(out)


def _group(item: Item) -> str:
    return item.image if item.group is None else item.group


def _arrange(
    images: Sequence[Encoded], rank_of: dict[str, int], seed: int
) -> tuple[list[Encoded], Index]:
    """Split the images and put them in shard order: by split, shuffled for streaming readers."""
    ranks = [rank_of[image.item.label] for image in images]
    groups = [_group(image.item) for image in images]
    given: list[Split] = [image.item.split or "train" for image in images]
    splits = complete_splits(given, ranks, groups, [image.pixel_digest for image in images], seed)
    order = sorted(
        range(len(images)),
        key=lambda i: (
            SPLITS.index(splits[i]),
            hashlib.sha256(images[i].item.image.encode()).digest(),
        ),
    )
    index = Index(
        images=np.array([image.item.image for image in images], dtype=object)[order],
        groups=np.array(groups, dtype=object)[order],
        ranks=np.array(ranks, dtype=np.int64)[order],
        splits=(np.array(splits, dtype=object)[order],),
    )
    return [images[i] for i in order], index


def _count(index: Index, num_ranks: int) -> Fold:
    rows = {split: index.rows(0, split) for split in SPLITS}
    return Fold(
        counts={
            s: np.bincount(index.ranks[r], minlength=num_ranks).tolist() for s, r in rows.items()
        },
        groups={split: len(set(index.groups[r])) for split, r in rows.items()},
    )


def _digest(images: Sequence[Encoded], index: Index, size: tuple[int, int], num_ranks: int) -> str:
    columns = (index.images, index.groups, index.ranks, *index.splits)
    content = [size, num_ranks, [i.pixel_digest for i in images], *(c.tolist() for c in columns)]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _write_shards(
    folder: Path, images: Sequence[Encoded], index: Index, size: tuple[int, int], spool: IO[bytes]
) -> Iterator[File]:
    step = min(SHARD_IMAGES, max(1, SHARD_PIXEL_BYTES // (3 * size[0] * size[1])))
    for split in SPLITS:
        rows = index.rows(0, split).tolist()
        for number, start in enumerate(range(0, len(rows), step)):
            samples = (
                Sample(r, images[r].png(spool), index.ranks[r], index.images[r], index.groups[r])
                for r in rows[start : start + step]
            )
            yield write_shard(folder / f"{split}-{number:05d}.tar", samples)
