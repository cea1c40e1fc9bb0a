"""Soft labels: (K, K) matrices whose row y is the target for true rank y, and peaks at y."""

from typing import Literal

import numpy as np
import scipy  # It loads `special` on first use, which saves 0.2 s in a run without soft labels.
from numpy.typing import NDArray

SoftLabelName = Literal["none", "exponential", "binomial", "beta", "triangular", "geometric"]
Matrix = NDArray[np.float64]


def exponential(num_ranks: int, temperature: float) -> Matrix:
    """softmax(−|k − y| / T), from Díaz and Marathe's SORD."""
    k = np.arange(num_ranks)
    return scipy.special.softmax(-np.abs(k - k[:, None]) / temperature, axis=1)


def binomial(num_ranks: int) -> Matrix:
    """Binomial(K − 1, (y + ½) / K), whose mode is y for every K."""
    k = np.arange(num_ranks)
    n = num_ranks - 1
    p = _centres(num_ranks)
    log_choose = -scipy.special.gammaln(k + 1) - scipy.special.gammaln(n - k + 1)  # n! cancels.
    return scipy.special.softmax(log_choose + k * np.log(p) + (n - k) * np.log1p(-p), axis=1)


def beta(num_ranks: int) -> Matrix:
    """A beta distribution's mass in each of K equal parts of [0, 1], after Vargas et al.

    Its mean is the middle of part y, and its SD half a part. At the two ends that would make the
    density infinite, so they take Beta(1, 2K − 2) and its mirror image.
    """
    mean = _centres(num_ranks)
    total = mean * (1 - mean) * (2 * num_ranks) ** 2 - 1
    a = mean * total
    a[0], a[-1] = 1, 2 * num_ranks - 2
    return np.diff(scipy.special.betainc(a, a[::-1], np.linspace(0, 1, num_ranks + 1)))


def triangular(num_ranks: int, share: float) -> Matrix:
    """A triangle that reaches into the next ranks, leaving `share` in each, after Vargas et al."""
    neighbours = share * (np.eye(num_ranks, k=1) + np.eye(num_ranks, k=-1))
    return neighbours + np.diag(1 - neighbours.sum(1))


def geometric(num_ranks: int, alpha: float) -> Matrix:
    """The true rank keeps 1 − α, and the others share α in proportion to α^|k − y|."""
    k = np.arange(num_ranks)
    others = np.where(k == k[:, None], 0, alpha ** np.abs(k - k[:, None]))
    return (1 - alpha) * np.eye(num_ranks) + alpha * others / others.sum(1, keepdims=True)


def _centres(num_ranks: int) -> Matrix:
    """Return the (K, 1) middles of K equal parts of [0, 1]."""
    return (np.arange(num_ranks)[:, None] + 0.5) / num_ranks
