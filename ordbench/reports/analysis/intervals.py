"""Gives each mean test score of a method its 95% interval, over whatever its runs vary in."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis.outcomes import Outcome
from ordbench.reports.results import Method, Question, Task, fold_means
from ordbench.reports.stats import differences
from ordbench.reports.stats.means import Estimate, over_seeds_and_groups, score_range
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer, SummedScorer, bootstrap_draws
from ordbench.scoring.user_metrics import UserScorer

# What an interval covers.
SEEDS_AND_GROUPS, GROUPS, FOLDS, SEEDS = "seeds and test groups", "test groups", "folds", "seeds"

FEWEST_BLOCKS, MOST_BLOCKS, MOST_CELLS = 100, 1000, 100_000
"""Many test groups are resampled in random blocks. Each block has a confusion matrix of cells."""


@dataclass(frozen=True)
class Intervals:
    covers: str
    by_metric: Mapping[str, Estimate]
    """Only the metrics that have an interval."""


@dataclass(frozen=True)
class OneTestSet:
    """All of a method's final runs, if they have predictions for the same images."""

    predictions: Sequence[Predictions]
    outcomes: Sequence[Outcome]
    groups: NDArray[np.intp]
    """Each image's group, as a number from 0."""


def mean_intervals(
    task: Task, question: Question, method: Method, test_set: OneTestSet | None
) -> Intervals:
    """Find the intervals over the folds, over the seeds and test groups, or over the seeds."""
    runs = method.headline
    scores = {
        name: [(run.fold, score) for run in runs if (score := run.test.get(name)) is not None]
        for name in dict.fromkeys((question.metric, *question.scorers))
        if not math.isnan(task.summarise(runs, "test", name).mean)
    }
    if task.is_folded:
        covers = FOLDS
        ratio = task.test_over_train
        found = {name: differences.corrected_t(fold_means(s), ratio) for name, s in scores.items()}
    elif test_set is None:
        covers = SEEDS
        found = {name: differences.paired_t([x for _, x in s]) for name, s in scores.items()}
    else:
        covers = SEEDS_AND_GROUPS if len(runs) > 1 else GROUPS
        found = {
            name: over_seeds_and_groups(
                [x for _, x in scores[name]], values, groups, question.scorers[name].smooth
            )
            for name, (values, groups) in _resampled(test_set, question, list(scores)).items()
        }
    estimates = {name: Estimate.of(mean) for name, mean in found.items() if mean.tested}
    for name in estimates.keys() & question.scorers.keys():
        estimates[name] = estimates[name].within(*score_range(question.scorers[name]))
    return Intervals(covers, estimates)


def _resampled(
    test_set: OneTestSet, question: Question, metrics: Sequence[str]
) -> dict[str, tuple[list[Floats], int]]:
    """Give each metric's `Scorer.resampled` for each run, and the number of groups or blocks.

    The tested metric's values are there already. Any other of the user's own is left out, as it
    would be called 500 times for each run, and a report need not run its code at all.
    """
    groups = int(test_set.groups.max()) + 1
    cells = test_set.predictions[0].num_ranks ** 2
    blocks = min(groups, max(min(MOST_CELLS // cells, MOST_BLOCKS), FEWEST_BLOCKS))
    block = np.random.default_rng(0).permutation(groups)[test_set.groups] % blocks
    has_probabilities = all(run.log_probs is not None for run in test_set.predictions)
    others = {
        name: scorer
        for name in metrics
        if name != question.metric
        and not isinstance(scorer := question.scorers[name], UserScorer)
        and (has_probabilities or not scorer.needs_probabilities)
    }
    by_run = [resample_all(others, replace(run, group=block)) for run in test_set.predictions]
    found = {name: ([values[name] for values in by_run], blocks) for name in others}
    if question.metric in metrics:
        found[question.metric] = ([outcome.resampled for outcome in test_set.outcomes], groups)
    return found


def resample_all(metrics: Mapping[str, Scorer], p: Predictions) -> dict[str, Floats]:
    """Compute each metric's `resampled`, with one pass over the images for all sums of ranks.

    Their terms are the same for all images in a cell of the confusion matrix. The products are
    einsum's, since BLAS would keep all cores spinning between such small ones.
    """
    k, groups = p.num_ranks, int(p.group_numbers.max()) + 1
    places = (p.rank * k + p.predicted) * groups + p.group_numbers
    counts = np.bincount(places, minlength=k * k * groups).reshape(-1, groups).astype(np.float64)
    cells = np.flatnonzero(counts.any(1))
    one_of_each = Predictions(k, cells, cells, cells // k, cells % k)

    def resampled(metric: Scorer) -> Floats:
        if not isinstance(metric, SummedScorer):
            return metric.resampled(p)
        if metric.needs_probabilities:
            terms = [np.bincount(p.group_numbers, row) for row in np.atleast_2d(metric.terms(p))]
        else:
            terms = np.einsum("tc,cg->tg", np.atleast_2d(metric.terms(one_of_each)), counts[cells])
        sums = np.vstack([counts.sum(0), *terms])
        with np.errstate(divide="ignore", invalid="ignore"):
            if metric.smooth:
                return metric.combine(sums.sum(1, keepdims=True) - sums)
            return metric.combine(np.einsum("tg,gb->tb", sums, bootstrap_draws(groups)))

    return {name: resampled(metric) for name, metric in metrics.items()}
