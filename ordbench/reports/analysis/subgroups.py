"""Each method's scores on the levels of a column, such as sex, and the gaps between levels."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis.comparison import FEWEST_GROUPS, on_one_split
from ordbench.reports.results import Method, Question, Task, by_key
from ordbench.reports.stats.differences import Difference, holm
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


@dataclass(frozen=True)
class Subgroups:
    column: str
    gap_metric: str
    levels: Sequence[Level]
    without_level: int
    """How many test images have no level."""
    scores: Sequence[LevelScore]
    gaps: Sequence[Gap]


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


def analyse_subgroups(task: Task, question: Question, metrics: Sequence[str]) -> list[Subgroups]:
    """Score the levels of each column of `task.image_levels`, and test the gaps in one metric."""
    if not task.image_levels:
        return []
    tested = gap_metric(question)
    levels: dict[str, dict[str, Level]] = {column: {} for column in task.image_levels}
    without_level = dict.fromkeys(levels, 0)
    scores: dict[str, list[LevelScore]] = {column: [] for column in levels}
    gaps: dict[str, list[Gap]] = {column: [] for column in levels}
    for method in task.contenders:
        has_lost_runs = not all(run.test for run in method.headline)
        if has_lost_runs or not (runs := list(_pooled_over_folds(method, task))):
            continue
        for column, level_of in task.image_levels.items():
            names = np.array([level_of.get(image, "") for image in runs[0].image], object)
            members = {n: names == n for n in dict.fromkeys(level_of.values()) if n in names}
            levels[column] = here = {n: _level(n, runs[0], rows) for n, rows in members.items()}
            without_level[column] = len(set(runs[0].image[names == ""]))
            for metric in dict.fromkeys((question.metric, tested, *metrics)):
                scorer = question.scorers[metric]
                found = {n: resample(scorer, runs, rows) for n, rows in members.items()}
                scores[column] += [
                    LevelScore(here[n], method.name, metric, estimate(scorer, r), _sd(r), len(runs))
                    for n, r in found.items()
                ]
                if metric == tested:
                    gaps[column] += _gaps(method.name, scorer, here, found)
    return [
        Subgroups(c, tested, list(levels[c].values()), without_level[c], scores[c], gaps[c])
        for c in levels
        if scores[c]
    ]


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


def _gaps(
    method: str, scorer: Scorer, levels: Mapping[str, Level], found: Mapping[str, Resampled]
) -> Iterator[Gap]:
    """Test every pair of levels. One method's pairs are one Holm family."""
    pairs = list(itertools.combinations(found, 2))
    differences = [gap(scorer, found[a], found[b]) for a, b in pairs]
    adjusted = holm([difference.p for difference in differences]).tolist()
    for (a, b), difference, p in zip(pairs, differences, adjusted, strict=True):
        yield Gap(method, levels[a], levels[b], difference, p)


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
