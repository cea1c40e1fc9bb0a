"""Finds what a user should know about a data set before trusting a score on it."""

import io
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

from ordbench.data.building.encoding import Encoded
from ordbench.data.building.leakage import parted_copies
from ordbench.data.building.splits import UNUSED
from ordbench.data.images import Framing
from ordbench.data.listing import Split
from ordbench.data.manifest import Audit, Copies, Fold, Index
from ordbench.errors import count, some

COLUMNS, SIDE, GAP, LABEL_WIDTH = 10, 96, 4, 150
"""The contact sheet's layout."""


def audit(
    images: Sequence[Encoded],
    index: Index,
    leaks: dict[str, list[str]],
    copies: NDArray[np.intp],
    alarms: Sequence[str],
) -> Audit:
    """Find copies, blank images and signs of leakage. All arguments are in the index's order."""
    digests = [image.pixel_digest for image in images]

    def sets(keys: Sequence[Hashable]) -> list[list[int]]:
        rows_by_key = defaultdict(list)
        for row in index.images.argsort().tolist():
            rows_by_key[keys[row]].append(row)
        return [rows for rows in rows_by_key.values() if len(rows) > 1]

    def described(rows: list[int]) -> Copies:
        return Copies(
            images=tuple(index.images[rows]),
            ranks=tuple(index.ranks[rows].tolist()),
            parted=any(len(set(splits[rows]) - {UNUSED}) > 1 for splits in index.splits),
        )

    near = [rows for rows in sets(copies.tolist()) if len({digests[row] for row in rows}) > 1]
    suspected = [describe_leaks(leaks)] if leaks else []
    suspected += [*parted_copies(index, copies), *alarms]
    return Audit(
        leaks=leaks,
        duplicates=tuple(map(described, sets(digests))),
        blank=tuple(sorted(image.item.image for image in images if image.blank)),
        near_copies=tuple(map(described, near)),
        suspected_leakage=tuple(suspected),
    )


def describe_leaks(leaks: dict[str, list[str]]) -> str:
    examples = [f"{group} ({' and '.join(sides)})" for group, sides in leaks.items()]
    return f"Found {count(len(leaks), 'group')} in more than one split: {some(examples)}."


def describe_audit(findings: Audit, folds: Sequence[Fold], ranks: Sequence[str]) -> Iterator[str]:
    yield from findings.suspected_leakage
    for split in (split for split, counts in folds[0].counts.items() if any(counts)):
        lacking = [fold for fold in folds if 0 in fold.counts[split]]
        absent = [n for k, n in enumerate(ranks) if any(f.counts[split][k] == 0 for f in lacking)]
        where = f" in {len(lacking)} of {len(folds)} folds" if len(folds) > 1 else ""
        if absent:
            yield f"The {split} split has no images of rank {some(absent)}{where}."
    if findings.blank:
        yield f"Kept {count(len(findings.blank), 'blank image')}: {some(findings.blank)}."

    def example(copies: Copies, sign: str = " = ") -> str:
        names = [f"{i} ({ranks[r]})" for i, r in zip(copies.images, copies.ranks, strict=True)]
        return sign.join(names if len(names) <= 3 else [*names[:3], "…"])

    if sets := [example(copies) for copies in findings.duplicates]:
        yield f"Kept {count(len(sets), 'set')} of identical images: {some(sets, 3)}."
    if sets := [example(copies) for copies in findings.duplicates if len(set(copies.ranks)) > 1]:
        yield f"Their labels conflict in {count(len(sets), 'set')}: {some(sets, 3)}."
    if sets := [example(copies) for copies in findings.duplicates if copies.parted]:
        yield f"The given splits separate the copies in {count(len(sets), 'set')}: {some(sets, 3)}."

    if sets := [example(copies, " ≈ ") for copies in findings.near_copies]:
        are_parted = any(copies.parted for copies in findings.near_copies)
        where = "" if are_parted else ", each within one split"
        yield f"Kept {count(len(sets), 'set')} of near copies{where}: {some(sets, 3)}."


def describe_framing(images: Sequence[Encoded], asked: Framing, used: Framing) -> Iterator[str]:
    """Say what the images have decided about their framing, and what of them was not stored."""
    if paged := [image.item.image for image in images if image.has_more_pages]:
        yield (
            f"Read only the first page of {count(len(paged), 'file')} whose further pages have "
            f"other sizes, as previews do: {some(paged, 3)}."
        )
    if used.fit != asked.fit:
        worst = max(images, key=lambda image: image.distortion)
        yield (
            "Padded the images with black, since stretching would change their aspect ratio by a "
            f"factor of up to {worst.distortion:.1f} ({worst.item.image}). The other choices are "
            "--fit crop, --fit stretch and --size HEIGHTxWIDTH."
        )
    if used.bits != asked.bits:
        yield (
            f"Scaled all 16-bit files from {used.bits} bits, which hold the brightest pixel. "
            "If the device has another depth, give it with --bits."
        )


def contact_sheet(index: Index, ranks: Sequence[str], png_of: Callable[[int], bytes]) -> bytes:
    """Draw a PNG with one row of training images per rank. The index's order is already random."""
    split: Split = "train" if len(index.rows(0, "train")) else "test"
    shown = index.rows(0, split)
    cell = SIDE + GAP
    sheet = Image.new("RGB", (LABEL_WIDTH + COLUMNS * cell, GAP + len(ranks) * cell), "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(15)
    for rank, name in enumerate(ranks):
        rows = shown[index.ranks[shown] == rank]
        top = GAP + rank * cell
        label = " ".join(name.split())[:40]
        while draw.textlength(label, font) > LABEL_WIDTH - 16:
            label = label[:-4] + "..."
        draw.text((8, top + 28), label, "black", font)
        draw.text((8, top + 50), f"{len(rows):,} in {split}", "grey", font)
        for column, row in enumerate(rows[:COLUMNS]):
            image = ImageOps.pad(Image.open(io.BytesIO(png_of(row))), (SIDE, SIDE), color="white")
            sheet.paste(image, (LABEL_WIDTH + column * cell, top))
    sheet.save(content := io.BytesIO(), "PNG")
    return content.getvalue()
