"""Significance tests, as pure functions of arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import brentq
from scipy.special import stdtr, stdtrit

_NO_SPREAD = 1e-12  # Equal scores differ by this much after rounding.


@dataclass(frozen=True)
class Difference:
    """A mean difference, its 95% interval and its two-sided p. NaN where there is no test."""

    diff: float
    lo: float = np.nan
    hi: float = np.nan
    p: float = np.nan
    var_seed: float = np.nan
    var_test: float = np.nan


def seeds_and_groups(differences: ArrayLike, left_out: ArrayLike) -> Difference:
    """Test a difference against both the seeds' spread and the test set's sampling error.

    `differences` is (S,), one a seed; `left_out` is (S, G), the same with each group left out.
    The variance is Obuchowski and Rockette's, with seeds as readers, and the critical value is
    Cochran and Cox's.
    """
    d, jackknife = np.asarray(differences, float), np.asarray(left_out, float)
    seeds, groups = jackknife.shape
    diff = float(d.mean())
    if seeds < 2 or groups < 2 or not (np.isfinite(d).all() and np.isfinite(jackknife).all()):
        return Difference(diff)

    centred = jackknife - jackknife.mean(1, keepdims=True)
    covariance = (groups - 1) / groups * centred @ centred.T
    var_seed = float(d.var(ddof=1)) / seeds
    var_test = max(float(covariance[~np.eye(seeds, dtype=bool)].mean()), 0.0)
    se = (var_seed + var_test) ** 0.5
    if se < _NO_SPREAD:
        return Difference(diff, var_seed=0.0, var_test=0.0)

    def half_width(level: float) -> float:
        t_seed, t_test = -stdtrit([seeds - 1, groups - 1], level / 2)
        return float(var_seed * t_seed + var_test * t_test) / se

    # The half-width is a weighted mean of two t intervals', so p lies between those tests' p.
    low, high = sorted(2 * stdtr([seeds - 1, groups - 1], -abs(diff) / se))
    low = max(low, 1e-100)
    if half_width(low) <= abs(diff):
        p = low
    elif half_width(high) >= abs(diff):
        p = high
    else:
        p = np.exp(brentq(lambda x: half_width(np.exp(x)) - abs(diff), np.log(low), np.log(high)))
    margin = half_width(0.05)
    return Difference(diff, diff - margin, diff + margin, float(p), var_seed, var_test)


def corrected_t(differences: ArrayLike, test_over_train: float) -> Difference:
    """Nadeau and Bengio's test for (J,) differences from folds or partitions of one data set.

    Their training sets overlap, so the variance is (1/J + n_test/n_train) s², and not s²/J.
    """
    d = np.asarray(differences, float)
    diff = float(d.mean())
    if len(d) < 2 or not np.isfinite(d).all():
        return Difference(diff)
    se = float((1 / len(d) + test_over_train) * d.var(ddof=1)) ** 0.5
    if se < _NO_SPREAD:
        return Difference(diff)
    margin = -float(stdtrit(len(d) - 1, 0.025)) * se
    p = 2 * float(stdtr(len(d) - 1, -abs(diff) / se))
    return Difference(diff, diff - margin, diff + margin, p)


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Holm's adjusted p-values. A NaN counts in the family and stays NaN."""
    p = np.asarray(p_values, float)
    order = np.argsort(p)  # NaN sorts last.
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)
    return adjusted
