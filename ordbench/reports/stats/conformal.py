"""Split-conformal intervals of ranks, after Lu, Angelopoulos and Pomerantz (2022)."""

import math

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def mass_before(probs: Floats) -> Floats:
    """(N, K) to (N, K): the probability that an interval holds before it takes in each rank.

    The interval starts at the likeliest rank, and grows towards the likelier neighbour.
    """
    images, ranks = probs.shape
    padded = np.pad(probs, ((0, 0), (1, 1)), constant_values=-1).ravel()
    low = high = np.arange(images) * (ranks + 2) + 1 + probs.argmax(1)
    before, held = np.zeros_like(padded), padded[low]
    for _ in range(ranks - 1):
        down = padded[low - 1] >= padded[high + 1]
        low, high = low - down, high + ~down
        taken = np.where(down, low, high)
        before[taken] = held
        held = held + padded[taken]
    return before.reshape(images, -1)[:, 1:-1]


def threshold(scores: Floats, coverage: float) -> float:
    """From the (N,) scores of calibration images' true ranks; infinite if they are too few.

    A new image from the same source scores at most this with a chance of at least `coverage`.
    """
    place = math.ceil(round((len(scores) + 1) * coverage, 9))
    return float(np.partition(scores, place - 1)[place - 1]) if place <= len(scores) else np.inf
