"""Scores each method on the levels of a column, such as sex, and tests the gaps between them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.analysis.comparison import FEWEST_GROUPS, on_one_split
from ordbench.reports.results import Method, Question, Task, by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.differences import Difference, holm
from ordbench.scoring.metrics import HEADLINE_METRICS
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer

FEWEST_TESTED_GROUPS = 10
"""A level with fewer groups gets no interval and no test."""
AVERAGED_OVER_RANKS = ("amae", "balanced_accuracy", "macro_f1")


@dataclass(frozen=True)
class Level:
    name: str
    images: int
    groups: int

    @property
    def is_small(self) -> bool:
        return self.groups < FEWEST_GROUPS


@dataclass(frozen=True)
class LevelScore:
    level: Level
    method: str
    metric: str
    estimate: Difference
    """The mean over the seeds, with its interval."""
    sd: float
    seeds: int


@dataclass(frozen=True)
class Gap:
    method: str
    a: Level
    b: Level
    difference: Difference
    """The tested metric on a, minus that on b."""
    p_holm: float

    @property
    def verdict(self) -> str:
        if not self.difference.tested:
            return "no test"
        return "differ" if self.p_holm < LEVEL else "inconclusive"


@dataclass
class Subgroups:
    """The scores and gaps of all methods on one column."""

    column: str
    gap_metric: str
    levels: Sequence[Level] = ()
    without_level: int = 0
    """How many test images have no level."""
    scores: list[LevelScore] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)


@dataclass(frozen=True)
class Resampled:
    """A level's scores by seed, and the same with the whole test set's groups resampled."""

    scores: Floats
    resampled: Floats
    groups: int


def gap_metric(question: Question) -> str:
    """Choose the metric whose gaps are tested: the report's, or MAE where that would mislead.

    A metric such as ECE or the lowest recall is biased by an amount that depends on the number of
    images, so a small level differs from a large one even if both are graded equally well. A user's
    metric may be of that kind.
    """
    name = question.metric
    return name if question.scorers[name].smooth and name not in AVERAGED_OVER_RANKS else "mae"


def analyse_subgroups(task: TaskAnalysis) -> list[Subgroups]:
    """Score the levels of each column of `task.image_levels`, and test the gaps in one metric."""
    if not task.image_levels:
        return []
    columns = [Subgroups(column, gap_metric(task.question)) for column in task.image_levels]
    for method in task.contenders:
        has_lost_runs = not all(run.test for run in method.headline)
        if not has_lost_runs and (runs := list(_pooled_over_folds(method, task))):
            for found in columns:
                _add_method(found, task, method.name, runs)
    return [found for found in columns if found.scores]


def _add_method(
    found: Subgroups, task: TaskAnalysis, method: str, runs: Sequence[Predictions]
) -> None:
    level_of = task.image_levels[found.column]
    names = np.array([level_of.get(image, "") for image in runs[0].image], object)
    masks = {name: names == name for name in dict.fromkeys(level_of.values()) if name in names}
    members = {_level(name, runs[0], mask): mask for name, mask in masks.items()}
    found.levels = list(members)
    found.without_level = len(set(runs[0].image[names == ""]))
    metrics = (
        task.question.metric,
        found.gap_metric,
        *task.results.main_metrics,
        *HEADLINE_METRICS,
    )
    for metric in dict.fromkeys(metrics):
        scorer = task.question.scorers[metric]
        by_level = {level: resample(scorer, runs, mask) for level, mask in members.items()}
        found.scores += [
            LevelScore(level, method, metric, estimate(scorer, values), _sd(values), len(runs))
            for level, values in by_level.items()
        ]
        if metric == found.gap_metric:
            found.gaps += _gaps(method, scorer, by_level)


def resample(scorer: Scorer, runs: Sequence[Predictions], member: NDArray[np.bool_]) -> Resampled:
    """Score one level in each run. A group may also have images in other levels."""
    groups, rows = runs[0].group_numbers, np.flatnonzero(member)
    present = np.unique(groups[rows])
    scores = np.array([scorer(run.take(rows)) for run in runs])
    if not np.isfinite(scores).all():
        return Resampled(scores, np.full((len(runs), 1), np.nan), len(present))
    if scorer.smooth:  # Leaving out a group without images here changes nothing.
        values = np.tile(scores[:, None], groups.max() + 1)
        values[:, present] = [scorer.leave_one_group_out(run.take(rows)) for run in runs]
    else:
        values = np.array([scorer.bootstrap(run, member) for run in runs])
    return Resampled(scores, values, len(present))


def estimate(scorer: Scorer, level: Resampled) -> Difference:
    """Apply the seeds-and-groups test, with the degrees of freedom of the level's own groups."""
    if level.groups < FEWEST_TESTED_GROUPS:
        return Difference(float(level.scores.mean()))
    tested = on_one_split(scorer, level.scores.tolist(), list(level.resampled), level.groups)
    return replace(tested, df_test=level.groups - 1)


def gap(scorer: Scorer, a: Resampled, b: Resampled) -> Difference:
    """Test a minus b. The smaller level sets the degrees of freedom.

    Where errors are rare, a small level often has none by chance, and would then seem certain. So
    its variance per group is taken to be at least the larger level's.
    """
    small, large = sorted((a, b), key=lambda level: level.groups)
    both = Resampled(a.scores - b.scores, a.resampled - b.resampled, small.groups)
    difference = estimate(scorer, both)
    least = estimate(scorer, large).var_test * large.groups / small.groups
    shortfall = max(0.0, least - estimate(scorer, small).var_test)
    return replace(difference, var_test=difference.var_test + shortfall)


def _gaps(method: str, scorer: Scorer, found: Mapping[Level, Resampled]) -> Iterator[Gap]:
    """Test every pair of levels. One method's pairs are one Holm family."""
    pairs = list(itertools.combinations(found, 2))
    differences = [gap(scorer, found[a], found[b]) for a, b in pairs]
    adjusted = holm([difference.p for difference in differences]).tolist()
    for (a, b), difference, p in zip(pairs, differences, adjusted, strict=True):
        yield Gap(method, a, b, difference, p)


def _pooled_over_folds(method: Method, task: Task) -> Iterator[Predictions]:
    """Join each seed's test predictions over the folds. A seed that lacks one is left out."""
    first = None
    for runs in by_key((run.replicate, run) for run in method.headline).values():
        parts = [part for run in runs if (part := run.predictions("test"))]
        if len(parts) == len(task.folds):
            pooled = Predictions.joined(parts)
            first = first or pooled
            if np.array_equal(pooled.image, first.image):  # Sorting text again would be slow.
                yield replace(pooled, image=first.image, group=first.group_numbers)


def _level(name: str, run: Predictions, member: NDArray[np.bool_]) -> Level:
    return Level(name, len(set(run.image[member])), len(np.unique(run.group[member])))


def _sd(level: Resampled) -> float:
    return float(level.scores.std(ddof=1)) if len(level.scores) > 1 else np.nan
