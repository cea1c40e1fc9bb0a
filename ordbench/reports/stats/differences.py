"""Tests of the difference between two methods, and Holm's correction for several."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr, stdtrit

from ordbench.reports.stats import LEVEL, NO_SPREAD


@dataclass(frozen=True)
class Difference:
    """A mean difference and the two parts of its variance, which are NaN if there is no test."""

    diff: float
    var_seed: float = np.nan
    """The part that shrinks with more seeds."""
    var_test: float = np.nan
    """The part that only more data would shrink."""
    df_seed: float = np.nan
    df_test: float = np.nan
    bias: float = 0.0
    """How far the estimate may be off either way, beyond its variance."""

    @property
    def se(self) -> float:
        return math.sqrt(self.var_seed + self.var_test)

    @property
    def tested(self) -> bool:
        return self.se >= NO_SPREAD

    @property
    def lo(self) -> float:
        return self.diff - self.half_width(LEVEL) - self.bias

    @property
    def hi(self) -> float:
        return self.diff + self.half_width(LEVEL) + self.bias

    @property
    def p(self) -> float:
        """The two-sided p-value."""
        return self._level_at(max(abs(self.diff) - self.bias, 0))

    def half_width(self, level: float) -> float:
        """Return half the interval's width at confidence 1 − level, after Cochran and Cox."""
        if not self.tested:
            return np.nan
        t_seed, t_test = -stdtrit([self.df_seed, self.df_test], level / 2)
        return float(self.var_seed * t_seed + self.var_test * t_test) / self.se

    def p_equivalent(self, margin: float) -> float:
        """Test for equivalence: p is below 0.05 exactly if the 90% interval is inside ±margin."""
        room = margin - abs(self.diff) - self.bias
        tail = self._level_at(abs(room)) / 2
        return tail if room > 0 else 1 - tail

    def _level_at(self, distance: float) -> float:
        """Find the level at which the interval's half-width equals `distance`."""
        if not self.tested or math.isnan(distance):
            return np.nan
        from scipy.optimize import brentq  # Slow to import, and a single method needs no test.

        def excess(log_level: float) -> float:
            return self.half_width(math.exp(log_level)) - distance

        # The half-width is a weighted mean of two t intervals', so the level lies between theirs.
        levels = 2 * stdtr([self.df_seed, self.df_test], -distance / self.se)
        low, high = sorted(np.log(np.maximum(levels, 1e-100)).tolist())
        if excess(low) <= 0:
            return math.exp(low)
        return math.exp(high if excess(high) >= 0 else brentq(excess, low, high))


def seeds_and_groups(differences: ArrayLike, left_out: ArrayLike) -> Difference:
    """Test a difference against both the seeds' spread and the test set's sampling error.

    The variance is Obuchowski and Rockette's, with seeds as readers. With one seed it is the plain
    jackknife's, and the test is about these fitted models, not about the methods that made them.

    Args:
        differences: (S,), one per seed.
        left_out: (S, G), the same differences with each test group left out in turn.
    """
    groups = np.shape(left_out)[1]
    return _with_test_variance(differences, left_out, groups, (groups - 1) / groups)


def seeds_and_bootstrap(differences: ArrayLike, resampled: ArrayLike, groups: int) -> Difference:
    """Do the seeds-and-groups test for a metric that is not smooth, with a cluster bootstrap.

    A minimum or an absolute value is biased, and more so for one method than for another. So the
    interval is widened by the bootstrap's estimate of the bias.

    Args:
        differences: (S,), one per seed.
        resampled: (S, B), the same differences in each bootstrap draw.
        groups: The number of test groups.
    """
    draws = np.asarray(resampled, float)
    difference = _with_test_variance(differences, draws, groups, 1 / (draws.shape[1] - 1))
    return replace(difference, bias=abs(float(draws.mean()) - difference.diff))


def _with_test_variance(
    differences: ArrayLike, resampled: ArrayLike, groups: int, scale: float
) -> Difference:
    over_seeds = paired_t(differences)
    values = np.asarray(resampled, float)
    seeds = len(values)
    if groups < 2 or not np.isfinite(values).all():
        return Difference(over_seeds.diff)
    centred = values - values.mean(1, keepdims=True)
    if seeds == 1:
        var_test = scale * float(np.square(centred).sum())
        return Difference(over_seeds.diff, 0.0, var_test, groups - 1, groups - 1)
    # The off-diagonal's sum, without forming the S × S matrix.
    products = float(np.square(centred.sum(0)).sum() - np.square(centred).sum())
    var_test = max(scale * products / (seeds * (seeds - 1)), 0.0)
    return Difference(over_seeds.diff, over_seeds.var_seed, var_test, seeds - 1, groups - 1)


def unpaired(of_means: Difference, methods: Sequence[tuple[Difference, Difference]]) -> Difference:
    """Do the seeds-and-groups test for two methods whose runs form no pairs.

    The part of the test variance that a method's runs do not share is also in their spread over
    the seeds, so it is taken out. The method with fewer runs gives the degrees of freedom.

    Args:
        of_means: The difference of the two mean scores, tested as a single run's.
        methods: For each method, its scores tested over seeds and groups, and their mean tested
            as a single run's.
    """
    unshared = sum(mean.var_test - scores.var_test for scores, mean in methods)
    return replace(
        of_means,
        var_seed=sum(scores.var_seed for scores, _ in methods),
        var_test=max(of_means.var_test - unshared, 0.0),
        df_seed=min(scores.df_seed for scores, _ in methods),
    )


def corrected_t(differences: ArrayLike, test_over_train: float) -> Difference:
    """Test (J,) differences from folds or partitions of one data set, after Nadeau and Bengio.

    Their training sets overlap, so the variance is (1/J + `test_over_train`) s², and not s²/J.
    """
    d = np.asarray(differences, float)
    if len(d) < 2 or not np.isfinite(d).all():
        return Difference(float(d.mean()))
    variance = float(d.var(ddof=1))
    df = len(d) - 1
    return Difference(float(d.mean()), variance / len(d), variance * test_over_train, df, df)


def paired_t(differences: ArrayLike) -> Difference:
    """Test (S,) differences, one per seed. The result holds for this test set only."""
    return corrected_t(differences, 0.0)


def holm(p_values: ArrayLike) -> NDArray[np.float64]:
    """Adjust a family of p-values by Holm's method. A NaN counts in the family and stays NaN."""
    p = np.array(p_values, float)
    # statsmodels has this too, but runs the garbage collector on each call, which takes 0.1 s.
    order = np.argsort(p)  # NaNs come last, so they change no other value.
    p[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(p, 1)
