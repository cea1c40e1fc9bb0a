"""The 95% interval of a mean score. It has the same variance as the test of a difference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ordbench.reports.stats import differences
from ordbench.reports.stats.differences import Difference
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Scorer
from ordbench.scoring.user_metrics import UserScorer

FEWEST_DEFINED_DRAWS = 0.9


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval. The ends are NaN if its variance is unknown or zero."""

    mean: float
    lo: float = np.nan
    hi: float = np.nan

    @classmethod
    def of(cls, found: Difference) -> Self:
        return cls(found.diff, found.lo, found.hi)

    def within(self, lowest: float, highest: float) -> Self:
        """Cut the interval off where the score's range ends. A percentage lies outside that."""
        if not lowest <= self.mean <= highest:
            return self
        lo, hi = np.clip([self.lo, self.hi], lowest, highest).tolist()
        return replace(self, lo=lo, hi=hi)


def over_seeds_and_groups(
    scores: ArrayLike, resampled: ArrayLike, groups: int, smooth: bool = True
) -> Difference:
    """Find the variance of the mean of several runs' scores, on one test set.

    For a single run it covers the test groups alone, and so speaks of that fitted model.

    Args:
        scores: (S,), one per run.
        resampled: (S, G) jackknife values if the metric is `smooth`, else (S, B) bootstrap values.
        groups: The number of test groups.
        smooth: As `Scorer.smooth`.
    """
    if smooth:
        return differences.seeds_and_groups(scores, resampled)
    draws = np.asarray(resampled, float)
    defined = np.isfinite(draws).all(0)  # A draw may lack a rank that a user's metric needs.
    kept = draws[:, defined] if defined.mean() >= FEWEST_DEFINED_DRAWS else draws
    return differences.seeds_and_bootstrap(scores, kept, groups)


def mean_score(metric: Scorer, runs: Sequence[Predictions]) -> Estimate:
    """Score one run, or several runs of the same images, and give the mean its interval."""
    scores = [metric(run) for run in runs]
    if not np.isfinite(scores).all():
        return Estimate(np.nan)
    resampled = [metric.resampled(run) for run in runs]
    groups = int(runs[0].group_numbers.max()) + 1
    found = over_seeds_and_groups(scores, resampled, groups, metric.smooth)
    return Estimate.of(found).within(*score_range(metric))


def score_range(metric: Scorer) -> tuple[float, float]:
    """Return the lowest and highest value of a built-in metric. A user's may take any value."""
    if isinstance(metric, UserScorer):
        return -np.inf, np.inf
    if not metric.higher_is_better:
        return 0, np.inf
    is_correlation = metric.best_rule == "kappa"
    return -1 if is_correlation else 0, 1
