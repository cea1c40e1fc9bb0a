"""Each method of a task against the baseline, on the selection metric."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordbench.reports.metrics import METRICS, Metric
from ordbench.reports.predictions import Predictions
from ordbench.reports.results import Method, Task, fold_means
from ordbench.reports.significance import Difference, corrected_t, holm, seeds_and_groups

LEVEL = 0.05
SEEDS_AND_GROUPS, CORRECTED_T = "seeds-and-groups", "corrected t"
FEWEST_GROUPS = 30
"""The test's error rate is known only from this many groups up."""


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    difference: Difference
    test: str
    pairs: int
    """Of seeds, or of folds where there are several."""
    p_holm: float
    verdict: str
    note: str


def compare_to_baseline(task: Task, baseline: str, metric_name: str) -> list[Comparison]:
    """The task's comparisons are one Holm family, which counts those without a test too."""
    metric = METRICS[metric_name]
    reference = next(method for method in task.methods if method.name == baseline)
    others = [method for method in task.methods if method is not reference]
    pairs = [_pair(method, reference, metric_name) for method in others]
    tests = [_test(paired, metric, task) for paired in pairs]
    adjusted = holm([difference.p for difference, _ in tests])
    comparisons = []
    for method, paired, (d, note), p in zip(others, pairs, tests, adjusted, strict=True):
        test, n = SEEDS_AND_GROUPS, len(paired)
        if len(task.folds) > 1:
            test, n = CORRECTED_T, len({pair.fold for pair in paired})
        verdict = _verdict(d.diff, p, metric)
        comparisons.append(Comparison(method.name, baseline, d, test, n, float(p), verdict, note))
    return comparisons


class _Pair(NamedTuple):
    fold: int
    a: Predictions
    b: Predictions


def _pair(a: Method, b: Method, metric: str) -> list[_Pair]:
    ours, theirs = (
        {
            (run.fold, run.replicate): run.predictions
            for run in method.headline
            if run.predictions is not None and run.test.get(metric) is not None
        }
        for method in (a, b)
    )
    return [_Pair(key[0], ours[key], theirs[key]) for key in sorted(ours.keys() & theirs.keys())]


def _test(pairs: list[_Pair], metric: Metric, task: Task) -> tuple[Difference, str]:
    if not pairs:
        return Difference(np.nan), "no seed has a score for both"
    first = {pair.fold: pair.a for pair in reversed(pairs)}
    if not all(first[fold].same_images(a) and a.same_images(b) for fold, a, b in pairs):
        return Difference(np.nan), "their test images differ"
    differences = [metric(a) - metric(b) for _, a, b in pairs]
    if len(task.folds) > 1:
        differences = fold_means(zip((pair.fold for pair in pairs), differences, strict=True))
    untested = Difference(float(np.mean(differences)))
    same_ranks = all((a.predicted == b.predicted).all() for _, a, b in pairs)
    if same_ranks and not metric.needs_probabilities:
        return untested, "identical predictions"
    if len(differences) < 2:
        return untested, f"a test needs two {'folds' if len(task.folds) > 1 else 'seeds'}"
    if len(task.folds) > 1:
        difference = corrected_t(differences, task.test_over_train)
        return difference, "zero variance" if np.isnan(difference.p) else ""
    if not metric.smooth:
        return untested, "the test does not hold for a metric that is not smooth"

    left_out = [metric.leave_one_group_out(a) - metric.leave_one_group_out(b) for _, a, b in pairs]
    difference = seeds_and_groups(differences, left_out)
    groups = len(left_out[0])
    if difference.var_seed == difference.var_test == 0:
        return difference, "zero variance"
    if np.isnan(difference.p):
        return difference, "the metric is undefined when a group is left out"
    return difference, f"only {groups} test groups, so p is rough" if groups < FEWEST_GROUPS else ""


def _verdict(diff: float, p_holm: float, metric: Metric) -> str:
    if not p_holm < LEVEL:  # NaN is never significant.
        return "inconclusive"
    return "better" if metric.merit(diff) > 0 else "worse"
