"""Each method of a task against the baseline, on the selection metric."""

from dataclasses import dataclass

import numpy as np

from ordbench.reports.metrics import METRICS, Metric
from ordbench.reports.predictions import Predictions
from ordbench.reports.results import Method, Task
from ordbench.reports.significance import Difference, holm, seeds_and_groups

LEVEL = 0.05
TEST = "seeds-and-groups"
FEWEST_GROUPS = 30
"""The test's error rate is known only from this many groups up."""


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    difference: Difference
    pairs: int
    p_holm: float
    verdict: str
    note: str


def compare_to_baseline(task: Task, baseline: str, metric_name: str) -> list[Comparison]:
    """The task's comparisons are one Holm family, which counts those without a test too."""
    metric = METRICS[metric_name]
    reference = next(method for method in task.methods if method.name == baseline)
    others = [method for method in task.methods if method is not reference]
    pairs = [_pair(method, reference, metric_name) for method in others]
    tests = [_test(paired, metric) for paired in pairs]
    adjusted = holm([difference.p for difference, _ in tests])
    return [
        Comparison(m.name, baseline, d, len(paired), float(p), _verdict(d.diff, p, metric), note)
        for m, paired, (d, note), p in zip(others, pairs, tests, adjusted, strict=True)
    ]


def _pair(a: Method, b: Method, metric: str) -> list[tuple[Predictions, Predictions]]:
    ours, theirs = (
        {
            run.replicate: run.predictions
            for run in method.headline
            if run.predictions is not None and run.test.get(metric) is not None
        }
        for method in (a, b)
    )
    return [(ours[seed], theirs[seed]) for seed in sorted(ours.keys() & theirs.keys())]


def _test(pairs: list[tuple[Predictions, Predictions]], metric: Metric) -> tuple[Difference, str]:
    if not pairs:
        return Difference(np.nan), "no seed has a score for both"
    if not all(pairs[0][0].same_images(predictions) for pair in pairs for predictions in pair):
        return Difference(np.nan), "their test images differ"
    differences = [metric(a) - metric(b) for a, b in pairs]
    untested = Difference(float(np.mean(differences)))
    if not metric.needs_probabilities and all((a.predicted == b.predicted).all() for a, b in pairs):
        return untested, "identical predictions"
    if len(pairs) < 2:
        return untested, "a test needs two seeds"
    if not metric.smooth:
        return untested, "the test does not hold for a metric that is not smooth"

    left_out = [metric.leave_one_group_out(a) - metric.leave_one_group_out(b) for a, b in pairs]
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
