"""Train, validation and test splits that never part a group."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ordbench.data.listing import SPLITS, Split
from ordbench.errors import InputError, count

SHARES: dict[Split, float] = {"test": 0.2, "val": 0.1}
"""What a missing split takes from the training images."""


def straddling(keys: Sequence[str], splits: Sequence[Split]) -> list[str]:
    """The keys, such as groups, that lie in more than one split, each with those splits."""
    seen = defaultdict(set)
    for key, split in zip(keys, splits, strict=True):
        seen[key].add(split)
    return [
        f"{key} ({' and '.join(split for split in SPLITS if split in sides)})"
        for key, sides in seen.items()
        if len(sides) > 1
    ]


def complete_splits(
    given: Sequence[Split],
    ranks: Sequence[int],
    groups: Sequence[str],
    pixel_digests: Sequence[str],
    seed: int,
) -> list[Split]:
    """Keep the given splits and take the missing ones out of training, stratified by rank.

    Images that share a group or their pixels stay together.
    """
    shares = {split: share for split, share in SHARES.items() if split not in given}
    pool = np.flatnonzero(np.array(given) == "train")
    if len(pool) == 0:
        raise InputError("no image is in the training split. Mark some as train.")
    if not shares:
        return list(given)
    shares = {"train": 1 - sum(shares.values()), **shares}

    units = np.unique(_linked(groups, pixel_digests)[pool], return_inverse=True)[1]
    counts = np.zeros((units.max() + 1, max(ranks) + 1))
    np.add.at(counts, (units, np.array(ranks)[pool]), 1)
    if len(counts) < len(shares):
        raise InputError(
            f"cannot make {len(shares)} splits from {count(len(counts), 'group')} "
            "(identical images count as one). Add images, or give the splits yourself."
        )
    sides = _apportion(counts, np.array(list(shares.values())), seed)
    splits, names = list(given), list(shares)
    for index, side in zip(pool, sides[units], strict=True):
        splits[index] = names[side]
    return splits


def _linked(*keys: Sequence[str]) -> NDArray[np.intp]:
    """Number the sets of images that are joined by any chain of equal keys."""
    size = len(keys[0])
    firsts = []
    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        firsts.append(first[inverse])
    edges = (np.tile(np.arange(size), len(keys)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def _apportion(
    counts: NDArray[np.float64], shares: NDArray[np.float64], seed: int
) -> NDArray[np.intp]:
    """Give each of the (units, ranks) counts a side, by Sainte-Laguë's rule within each rank."""
    sizes = counts.sum(1)
    shuffled = np.random.default_rng(seed).permutation(len(counts))
    targets = shares[:, None] * np.maximum(counts.sum(0), 1)
    filled = np.zeros_like(targets)
    sides = np.empty(len(counts), np.intp)
    # Large units go first, so that small ones can even out what they leave. Sizes are compared
    # coarsely, or units of all different sizes would leave the seed nothing to decide.
    for unit in shuffled[np.argsort(-np.log2(sizes[shuffled]).astype(int), kind="stable")]:
        sides[unit] = (((filled + counts[unit] / 2) / targets) @ counts[unit]).argmin()
        filled[sides[unit]] += counts[unit]
    for side in range(len(shares)):
        if side not in sides:
            donors = shuffled[sides[shuffled] == np.bincount(sides).argmax()]
            sides[donors[sizes[donors].argmin()]] = side
    return sides
