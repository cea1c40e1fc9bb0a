"""Judges each method as a yes-or-no test for "rank K or higher", for `report --refer K`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.results import Run
from ordbench.reports.stats import referral
from ordbench.reports.stats.differences import corrected_t
from ordbench.reports.stats.means import Estimate, mean_score
from ordbench.scoring.auc import AucScorer
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats

PROBABILITY, SCORE, RANK = "probability", "score", "rank"
AUC = "auc"
MEASURES = (*referral.RATES, AUC)
FALSE_POSITIVE_RATES = np.linspace(0, 1, 201) ** 2
"""Where the runs' ROC curves are averaged. They are closest together where a curve is steep."""


@dataclass(frozen=True)
class Referral:
    """One method's means over its runs, each of which has its own threshold."""

    threshold: float
    threshold_on: str
    """PROBABILITY, which is that of rank K or higher, or else the head's SCORE, or its RANK."""
    estimates: Mapping[str, Estimate]
    """For each of MEASURES."""
    curve: Floats | None
    """The sensitivity at each of FALSE_POSITIVE_RATES."""
    prevalence: float
    """The share of the test images that have rank K or higher."""
    val_positives: int
    """How many validation images do, in the fold that has fewest."""
    sizes: Mapping[str, float]
    """For each rate, the number of test images that it is a share of."""


def analyse_referral(task: TaskAnalysis) -> dict[str, Referral]:
    """Judge the methods whose final runs all have predictions."""
    settings = task.results.settings
    if settings.refer is None:
        return {}
    found = {}
    for method in task.contenders:
        by_fold = ([run for run in method.headline if run.fold == fold] for fold in task.folds)
        each = [_on_one_split(runs, settings.refer, settings.sensitivity) for runs in by_fold]
        if len(folds := [fold for fold in each if fold]) == len(each):
            found[method.name] = _over_folds(folds, task) if task.is_folded else folds[0]
    return found


def _on_one_split(runs: Sequence[Run], cut: int, sensitivity: float) -> Referral | None:
    """Judge some runs, unless one lacks its predictions or was tested on other images."""
    first = None
    thresholds = []
    tests: list[Predictions] = []
    for run in runs:
        val, test = run.predictions("val"), run.predictions("test")
        first = first or test
        if test is None or first is None or not np.array_equal(test.image, first.image):
            return None
        if _threshold_on(test) == RANK:  # A human reader, say, has made the decision already.
            thresholds.append(float(cut))
        else:
            thresholds.append(referral.referral_threshold(val, cut, sensitivity) if val else np.nan)
        tests.append(_as_two_ranks(test, cut, first.group_numbers))
    if first is None:
        return None
    estimates = referral.referral_rates([replace(p, log_probs=None) for p in tests], 1, thresholds)
    estimates[AUC] = mean_score(AucScorer.at(1), tests)
    sizes = referral.rate_counts(first, cut, thresholds[0])[:, 1].sum(1)
    positive = first.rank >= cut
    return Referral(
        threshold=fmean(thresholds),
        threshold_on=_threshold_on(first),
        estimates=estimates,
        curve=None if len(np.unique(positive)) < 2 else np.mean([*map(_curve, tests)], 0),
        prevalence=float(positive.mean()),
        val_positives=int((val.rank >= cut).sum()) if val else 0,
        sizes=dict(zip(referral.RATES, sizes.tolist(), strict=True)),
    )


def _threshold_on(p: Predictions) -> str:
    if p.log_probs is not None:
        return PROBABILITY
    return RANK if p.score is None else SCORE


def _curve(p: Predictions) -> Floats:
    points = referral.roc_curve(np.asarray(p.score, np.float64), p.rank == 1)
    return np.interp(FALSE_POSITIVE_RATES, *points)


def _as_two_ranks(p: Predictions, cut: int, groups: NDArray[np.intp]) -> Predictions:
    """Keep only whether an image is to be referred, and its score.

    The score also stands as the log-odds, since the AUC depends only on its order.
    """
    score = referral.referral_score(p, cut)
    positive = (p.rank >= cut).astype(np.int64)
    log_odds = np.column_stack([np.zeros_like(score), score])
    return Predictions(2, groups, groups, positive, positive, log_odds, score)


def _over_folds(folds: Sequence[Referral], task: TaskAnalysis) -> Referral:
    """Average the folds. One whose images leave a value undefined is passed over for that value."""
    sizes = {name: sum(fold.sizes[name] for fold in folds) for name in referral.RATES}
    estimates = {}
    for name in MEASURES:
        values = _defined([fold.estimates[name].mean for fold in folds])
        mean = corrected_t(values, task.test_over_train)
        if name == AUC:
            estimates[name] = Estimate.of(mean).within(0, 1)
        else:  # Folds may share their test images, so without a variance only one fold's count.
            estimates[name] = referral.wilson(mean, sizes[name], sizes[name] / len(folds))
    curves = [fold.curve for fold in folds if fold.curve is not None]
    return Referral(
        threshold=fmean(_defined([fold.threshold for fold in folds])),
        threshold_on=folds[0].threshold_on,
        estimates=estimates,
        curve=np.mean(curves, 0) if curves else None,
        prevalence=fmean(fold.prevalence for fold in folds),
        val_positives=min(fold.val_positives for fold in folds),
        sizes=sizes,
    )


def _defined(values: Sequence[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)] or [math.nan]
