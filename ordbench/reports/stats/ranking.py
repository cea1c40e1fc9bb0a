"""Methods over several tasks: Friedman's test, and Wilcoxon's for each pair (Demšar, 2006)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import chdtrc, fdtrc

from ordbench.reports.stats import LEVEL

Floats = NDArray[np.float64]
_DIGITS = 10  # Else 0.74 − 0.71 and 0.53 − 0.50 would not tie.


@dataclass(frozen=True)
class Friedman:
    chi2: float
    """Corrected for ties."""
    df: int
    p: float
    F: float
    p_F: float
    """These two are Iman and Davenport's less conservative form."""
    critical_difference: float
    """Nemenyi's, in mean ranks."""


def places(merits: ArrayLike) -> Floats:
    """Along the last axis, 1 for the largest. Ties share the mean of their places."""
    values = np.round(np.asarray(merits, float), _DIGITS)
    own, others = values[..., :, None], values[..., None, :]
    return (others > own).sum(-1) + ((others == own).sum(-1) + 1) / 2


def friedman(merits: ArrayLike) -> Friedman:
    """`merits` is (tasks, methods): one value a task, since seeds are no independent blocks."""
    from scipy.stats import studentized_range

    ranks = places(merits)
    n, k = ranks.shape
    centred = ranks - (k + 1) / 2
    with np.errstate(divide="ignore", invalid="ignore"):
        chi2 = (k - 1) * np.square(centred.sum(0)).sum() / np.square(centred).sum()
        f = (n - 1) * chi2 / max(n * (k - 1) - chi2, 0.0)
    p, p_f = chdtrc(k - 1, chi2), fdtrc(k - 1, (n - 1) * (k - 1), f)
    critical = studentized_range.isf(LEVEL, k, np.inf) * math.sqrt(k * (k + 1) / (12 * n))
    return Friedman(float(chi2), k - 1, float(p), float(f), float(p_f), float(critical))


def wilcoxon(differences: ArrayLike) -> float:
    """The signed-rank test's two-sided p, exact also with ties. Zeros are left out."""
    d = np.round(np.asarray(differences, float), _DIGITS)
    d = d[d != 0]
    if len(d) == 0:
        return np.nan
    doubled = (2 * places(-np.abs(d))).astype(int)
    chance = np.ones(1)  # Of each sum of doubled ranks, when every sign is a coin toss.
    for rank in doubled:
        chance = (np.pad(chance, (0, rank)) + np.pad(chance, (rank, 0))) / 2
    smaller = min(doubled[d > 0].sum(), doubled[d < 0].sum())
    return min(2 * float(chance[: smaller + 1].sum()), 1.0)


def tasks_needed(methods: int) -> int:
    """The fewest with which a pair can differ after Holm: Wilcoxon's least p is 2 / 2^tasks."""
    return math.floor(math.log2(2 * math.comb(methods, 2) / LEVEL)) + 1
