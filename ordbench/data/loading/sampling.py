"""Chooses the training images, and those of each batch in an epoch."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Sampling = Literal["plain", "balanced", "every_rank"]


def steps_per_epoch(images: int, batch_size: int) -> int:
    return max(1, images // batch_size)


def images_per_step(rank_counts: Sequence[int], batch_size: int, sampling: Sampling) -> int:
    """Count the images in each batch that `sample_batches` draws for an epoch."""
    size = min(batch_size, sum(rank_counts))
    ranks = int(np.count_nonzero(rank_counts))
    return max(1, size // ranks) * ranks if sampling == "every_rank" else size


def sample_batches(
    ranks: NDArray[np.int64],
    batch_size: int,
    sampling: Sampling,
    seed: int | np.random.Generator,
    steps: int | None = None,
) -> NDArray[np.intp]:
    """Draw (steps, batch) positions in `ranks`. By default there are N // batch_size steps.

    plain        a shuffle; the images left over after the last full batch wait for another epoch
    balanced     each rank equally often in the epoch
    every_rank   each rank equally often in each batch, which shrinks to a multiple of the ranks
    """
    rng = np.random.default_rng(seed)
    if steps is None:
        steps = steps_per_epoch(len(ranks), batch_size)
        batch_size = min(batch_size, len(ranks))
    if sampling == "plain":
        return rng.permutation(len(ranks))[: steps * batch_size].reshape(steps, -1)

    pools = [np.flatnonzero(ranks == rank) for rank in np.unique(ranks)]
    if sampling == "balanced":
        per_rank = -(-steps * batch_size // len(pools))
        drawn = np.concatenate([_draw(pool, per_rank, rng) for pool in pools])
        return rng.permutation(drawn)[: steps * batch_size].reshape(steps, -1)
    per_rank = max(1, batch_size // len(pools))
    return np.hstack([_draw(pool, steps * per_rank, rng).reshape(steps, -1) for pool in pools])


def _draw(pool: NDArray[np.intp], number: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw from one rank's images, repeating none until all have been drawn."""
    rounds = np.tile(pool, (-(-number // len(pool)), 1))
    return rng.permuted(rounds, axis=1).ravel()[:number]


def share_of_groups(
    groups: NDArray[np.object_], ranks: NDArray[np.int64], share: float, seed: int
) -> NDArray[np.bool_]:
    """Select the images of about `share` of the groups, stratified by each group's mean rank.

    Each stratum keeps at least one group. With one seed, a larger share contains a smaller one.
    """
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    group_of = np.array([numbers[group] for group in groups])
    strata = np.rint(np.bincount(group_of, ranks) / np.bincount(group_of))
    kept = np.zeros(len(strata), bool)
    rng = np.random.default_rng(seed)
    for stratum in np.unique(strata):
        members = rng.permutation(np.flatnonzero(strata == stratum))
        kept[members[: max(1, round(share * len(members)))]] = True
    return kept[group_of]
