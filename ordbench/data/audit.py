"""What a user should know about a data set before trusting a score on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ordbench.data.encoding import Encoded
from ordbench.data.listing import Split
from ordbench.data.manifest import Fold
from ordbench.data.splits import straddling
from ordbench.errors import count, some


def audit(
    images: Sequence[Encoded], splits: Sequence[Split], fold: Fold, ranks: Sequence[str]
) -> Iterator[str]:
    for split, counts in fold.counts.items():
        if absent := [name for name, number in zip(ranks, counts, strict=True) if number == 0]:
            yield f"The {split} split has no images of rank {some(absent)}."
    if blank := sorted(image.item.image for image in images if image.blank):
        yield f"Kept {count(len(blank), 'blank image')}: {some(blank)}."

    by_pixels = defaultdict(list)
    for image in images:
        by_pixels[image.pixel_digest].append(image.item.image)
    if copies := sorted(" = ".join(sorted(names)[:3]) for names in by_pixels.values() if names[1:]):
        across = len(straddling([image.pixel_digest for image in images], splits))
        yield (
            f"Kept {count(len(copies), 'set')} of identical images, {across} of them in more than "
            f"one split: {some(copies, 3)}."
        )
