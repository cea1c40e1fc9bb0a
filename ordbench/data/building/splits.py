"""Makes each fold's training, validation and test split, stratified by rank.

A side is a split or a fold. A unit is a set of images that must stay on one side, because they
belong to one group or are copies or near copies.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from ordbench.data.listing import SPLITS, Item, Protocol, Split
from ordbench.errors import InputError, count, some
from ordbench.seeds import derive_seed

K = TypeVar("K", bound=Hashable)
MOST_FOLDS = 100
UNUSED = "unused"
"""Stands in place of a split for a copy of one of the fold's test images."""
Splits = NDArray[np.object_]


def given_sides(items: Sequence[Item], protocol: Protocol) -> list[str] | None:
    """Return each image's given split or fold, or None if the protocol uses none."""
    if protocol.folds or protocol.partitions or protocol.test_only:
        return None
    if items[0].fold is not None:
        names = {item.fold: f"fold {item.fold}" for item in items}
        if not 2 <= len(names) <= MOST_FOLDS:
            raise InputError(
                f"the fold column names {count(len(names), 'fold')}; 2 to {MOST_FOLDS} can be used."
            )
        return [names[item.fold] for item in items]
    unmarked = [item.image for item in items if item.split is None]
    if 0 < len(unmarked) < len(items):
        raise InputError(
            f"some images have a split, but {some(unmarked)} do not. "
            "Move them to a split folder, or add a split column to the table."
        )
    return None if unmarked else [str(item.split) for item in items]


def make_folds(
    items: Sequence[Item],
    ranks: NDArray[np.int64],
    units: NDArray[np.intp],
    protocol: Protocol,
    seed: int,
    copies: NDArray[np.intp] | None = None,
) -> tuple[list[Splits], str]:
    """Return one array of splits per fold, and a sentence on how they were made.

    An image that shares its number in `copies` with a test image is UNUSED in that fold.
    """

    def set_copies_aside(splits: Splits) -> None:
        if copies is not None:
            is_test = splits == "test"
            splits[np.isin(copies, copies[is_test]) & ~is_test] = UNUSED

    def complete(given: NDArray[np.intp], seed: int) -> Splits:
        """Draw the missing splits from the training images."""
        shares: dict[Split, float] = {"test": protocol.test_share, "val": protocol.val_share}
        shares = {name: s for name, s in shares.items() if SPLITS.index(name) not in given}
        splits = np.array(SPLITS, dtype=object)[given]
        if "train" not in splits:
            raise InputError("no image is in the training split. Mark some as train.")
        set_copies_aside(splits)
        pool = np.flatnonzero(splits == "train")
        if len(pool) == 0:
            raise InputError(
                "every training image is a copy of a test image. Fix the splits, draw new ones "
                "with --folds or --partitions, or pass --allow-leakage."
            )
        if shares:
            shares = {"train": 1 - sum(shares.values()), **shares}
            sides = stratified_sides(units[pool], ranks[pool], list(shares.values()), seed)
            splits[pool] = np.array(list(shares), dtype=object)[sides]
            set_copies_aside(splits)
        return splits

    def rotate(folds: NDArray[np.intp]) -> list[Splits]:
        """Make each fold the test split once."""
        tests = (np.where(folds == j, SPLITS.index("test"), 0) for j in range(folds.max() + 1))
        return [complete(given, derive_seed(seed, "fold", j)) for j, given in enumerate(tests)]

    if pinned := protocol.pinned:
        by_fold = np.array([pinned.by_image[item.image] for item in items], dtype=object).T
        return list(by_fold), pinned.description
    if protocol.test_only:
        return [np.full(len(items), "test", object)], "All images are test images."
    drawn = f"stratified by rank, with seed {seed}"
    test, val = (f"{100 * share:.3g}%" for share in (protocol.test_share, protocol.val_share))
    rest = f"{val} of the other images are for validation"
    if protocol.folds:
        folds = rotate(stratified_sides(units, ranks, [1 / protocol.folds] * protocol.folds, seed))
        return folds, f"{protocol.folds}-fold cross-validation, {drawn}; {rest}."
    sizes = f"{test} test and {val} validation"
    if protocol.partitions:
        seeds = (derive_seed(seed, "partition", j) for j in range(protocol.partitions))
        folds = [complete(np.zeros(len(items), np.intp), seed) for seed in seeds]
        return folds, f"{count(len(folds), 'random partition')} of {sizes} images, {drawn}."
    if items[0].fold is not None:
        names = sorted({str(item.fold) for item in items}, key=lambda name: (len(name), name))
        number = {name: j for j, name in enumerate(names)}
        folds = rotate(np.array([number[str(item.fold)] for item in items]))
        return folds, f"The given folds {some(names, 10)}, each the test split once; {rest}."
    given = np.array([SPLITS.index(item.split or "train") for item in items])
    made = [name for name in SPLITS[1:] if SPLITS.index(name) not in given]
    if len(made) == 2:
        return [complete(given, seed)], f"One random split of {sizes} images, {drawn}."
    taken = f", except that {made[0]} is drawn from train, {drawn}" if made else ""
    return [complete(given, seed)], f"The splits are as given{taken}."


def straddling(keys: Sequence[K], sides: Sequence[str]) -> dict[K, list[str]]:
    """Find the keys, such as groups, that lie on more than one side, each with its sides."""
    sides_of = defaultdict(set)
    for key, side in zip(keys, sides, strict=True):
        sides_of[key].add(side)
    return {key: sorted(names) for key, names in sides_of.items() if len(names) > 1}


def linked(*keys: Iterable[Hashable]) -> NDArray[np.intp]:
    """Return each image's unit. Images that any chain of equal keys joins are one unit."""
    firsts = []
    for key in keys:
        seen: dict[Hashable, int] = {}
        firsts.append([seen.setdefault(value, index) for index, value in enumerate(key)])
    size = len(firsts[0])
    edges = (np.tile(np.arange(size), len(keys)), np.concatenate(firsts))
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(size, size))
    return connected_components(graph, directed=False)[1]


def stratified_sides(
    units: NDArray[np.intp], ranks: NDArray[np.int64], shares: Sequence[float], seed: int
) -> NDArray[np.intp]:
    """Return each image's side, assigning whole units by Sainte-Laguë's rule within each rank."""
    numbers, units = np.unique(units, return_inverse=True)
    if len(numbers) < len(shares):
        raise InputError(
            f"cannot make {len(shares)} splits from {count(len(numbers), 'group')} "
            "(copies and near copies count as one). Add images, or give the splits yourself."
        )
    counts = csr_array((np.ones(len(ranks)), (units, ranks)))
    sizes = np.bincount(units)
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    targets = np.array(shares)[:, None] * np.maximum(np.bincount(ranks), 1)
    filled = np.zeros_like(targets)
    sides = np.empty(len(sizes), np.intp)
    # Large units go first, so that small ones can even out what they leave. Sizes are compared
    # coarsely, or units of all different sizes would leave the seed nothing to decide.
    for unit in shuffled[np.argsort(-np.log2(sizes[shuffled]).astype(int), kind="stable")]:
        entries = slice(*counts.indptr[unit : unit + 2])
        held, images = counts.indices[entries], counts.data[entries]  # Its ranks, and their sizes.
        sides[unit] = (((filled[:, held] + images / 2) / targets[:, held]) @ images).argmin()
        filled[sides[unit], held] += images
    _even_out(sides, counts, filled - targets * (np.bincount(ranks) > 0), shares, shuffled)
    for side in range(len(shares)):
        if side not in sides:
            donors = shuffled[sides[shuffled] == np.bincount(sides).argmax()]
            sides[donors[sizes[donors].argmin()]] = side
    return sides[units]


def _even_out(
    sides: NDArray[np.intp],
    counts: csr_array,
    excess: NDArray[np.float64],
    shares: Sequence[float],
    order: NDArray[np.intp],
) -> None:
    """Move units until no side is more than 10% too small. `excess` is (sides, ranks).

    With many small ranks, each would round its share down and leave validation nearly empty.
    """
    sizes = counts.sum(1)
    squares = (counts * counts).sum(1)
    wanted = np.array(shares) * sizes.sum()
    while True:
        totals = excess.sum(1)
        giver, taker = totals.argmax(), (totals / wanted).argmin()
        movable = order[((sides == giver) & (sizes < totals[giver] - totals[taker] - 1e-6))[order]]
        if totals[taker] >= -0.1 * wanted[taker] or len(movable) == 0:
            return
        harm = counts @ (excess[taker] - excess[giver]) + squares  # To the ranks' balance.
        unit = movable[harm[movable].argmin()]
        moved = counts[[unit]].toarray()[0]
        sides[unit] = taker
        excess[giver] -= moved
        excess[taker] += moved
