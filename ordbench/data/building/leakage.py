"""Looks for leakage between splits that the images' ids do not show."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ordbench.data.building.near_copies import Thumbnails
from ordbench.data.manifest import Index
from ordbench.errors import count, some

FEWEST_ASKED, MOST_ASKED = 10, 1000
SUSPECT_ACCURACY = 0.9
"""In eleven public sets, the nearest neighbour has the right rank for 19 to 75% of the images."""


def parted_copies(index: Index, copies: NDArray[np.intp]) -> Iterator[str]:
    """Describe the held-out images that share their number in `copies` with a training image."""
    for split, name in (("test", "test"), ("val", "validation")):
        pairs: dict[str, str] = {}
        for splits in index.splits:
            train = splits == "train"
            in_training = dict(zip(copies[train].tolist(), index.images[train], strict=True))
            for row in np.flatnonzero((splits == split) & np.isin(copies, copies[train])):
                pairs[index.images[row]] = in_training[copies[row]]
        if pairs:
            examples = [f"{image} ≈ {copy}" for image, copy in sorted(pairs.items())]
            yield (
                f"Found {count(len(pairs), f'{name} image')} with a copy or near copy in training: "
                f"{some(examples, 3)}."
            )


def nearest_neighbour(index: Index, thumbnails: Sequence[bytes]) -> Iterator[str]:
    """Grade some held-out images by their nearest training image, against the commonest rank."""
    held_out = np.flatnonzero(np.isin(index.splits[0], ("val", "test")))
    asked = np.random.default_rng(0).permutation(held_out)[:MOST_ASKED]
    if len(asked) < FEWEST_ASKED or len(held_out) == len(index.ranks):
        return
    truth = index.ranks[asked]
    nearest = Thumbnails(thumbnails).nearest(asked, index.rows(0, "train"))
    accuracy = np.mean(index.ranks[nearest] == truth)
    commonest = np.bincount(truth).max() / len(truth)
    if accuracy >= SUSPECT_ACCURACY and 1 - accuracy < (1 - commonest) / 3:
        yield (
            f"The nearest neighbour in training has the right rank for {accuracy:.0%} of "
            f"{len(asked):,} held-out images. That suggests leakage, such as slices or frames of "
            "one patient in several splits. Name the patients with --group-col or --group-pattern."
        )
