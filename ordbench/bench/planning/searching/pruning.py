"""Prunes by the median. Thresholds are fixed before a trial starts, so timing changes none."""

import itertools
import math
from collections.abc import Sequence
from statistics import median

from ordbench.bench.store import History
from ordbench.scoring.user_metrics import ChosenMetric

FEWEST_CURVES = 2


def best_so_far(history: History, metric: ChosenMetric) -> list[float]:
    """Return the best `Scorer.sort_key` so far after each epoch of the last stage."""
    last = [epoch for epoch in history.epochs if epoch.stage == history.epochs[-1].stage]
    scores = (metric.scorer.sort_key(epoch.val.get(metric.name)) for epoch in last)
    return list(itertools.accumulate(scores, max))


def thresholds(curves: Sequence[Sequence[float]], epochs: int) -> tuple[float | None, ...]:
    """Return the score that a trial needs after each epoch but its last. Early ones need none."""
    if len(curves := [curve for curve in curves if curve]) < FEWEST_CURVES:
        return ()
    medians = (median(curve[:epoch][-1] for curve in curves) for epoch in range(1, epochs))
    return tuple(
        score if epoch >= epochs / 3 and math.isfinite(score) else None
        for epoch, score in enumerate(medians, 1)
    )
