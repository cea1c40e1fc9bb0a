"""Referral: the yes-or-no question of whether an image has rank `cut` or higher."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from ordbench.reports.settings import DEFAULT_SENSITIVITY
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.differences import Difference
from ordbench.reports.stats.means import Estimate, over_seeds_and_groups
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats

RATES = ("sensitivity", "specificity", "ppv", "npv")


def referral_score(p: Predictions, cut: int) -> Floats:
    """Return each image's probability of rank `cut` or higher.

    A head without probabilities gives its score instead, or else its predicted rank.
    """
    if p.probs is not None:
        return p.probs[:, cut:].sum(1) / p.probs.sum(1)
    return np.asarray(p.predicted if p.score is None else p.score, np.float64)


def referral_threshold(
    val: Predictions, cut: int, sensitivity: float = DEFAULT_SENSITIVITY
) -> float:
    """Choose the highest threshold that reaches a sensitivity on the validation images.

    An image is referred if its score is at least the threshold. The result is NaN if no image has
    rank `cut` or higher.
    """
    scores = np.sort(referral_score(val, cut)[val.rank >= cut])
    needed = max(math.ceil(round(sensitivity * len(scores), 9)), 1)
    return float(scores[-needed]) if len(scores) else np.nan


def rate_counts(test: Predictions, cut: int, threshold: float) -> Floats:
    """Count the numerator and the denominator of each of RATES in each group, as (4, 2, G)."""
    positive, referred = test.rank >= cut, referral_score(test, cut) >= threshold
    groups = test.group_numbers
    cells = np.bincount(4 * groups + 2 * positive + referred, minlength=4 * (groups.max() + 1))
    tn, fp, fn, tp = cells.reshape(-1, 4).T
    return np.array([(tp, tp + fn), (tn, tn + fp), (tp, tp + fp), (tn, tn + fn)], np.float64)


def referral_rates(
    runs: Sequence[Predictions], cut: int, thresholds: Sequence[float]
) -> dict[str, Estimate]:
    """Estimate RATES for one run, or their means for several runs of the same images.

    Each run has its own threshold. The intervals cover the seeds and the test groups.
    """
    if np.isnan(thresholds).any():
        return dict.fromkeys(RATES, Estimate(np.nan))
    counts = [rate_counts(run, cut, at) for run, at in zip(runs, thresholds, strict=True)]
    return {name: _rate(each) for name, each in zip(RATES, np.stack(counts, 1), strict=True)}


def _rate(counts: Floats) -> Estimate:
    """Estimate one rate from its (S, 2, G) counts."""
    totals = counts.sum(2, keepdims=True)
    with np.errstate(invalid="ignore"):
        rates = totals[:, 0, 0] / totals[:, 1, 0]
        left_out = np.divide(*(totals - counts).swapaxes(0, 1))
    found = over_seeds_and_groups(rates, left_out, counts.shape[2])
    return wilson(found, images=totals[:, 1].mean(), groups=(counts[:, 1] > 0).sum(1).mean())


def wilson(rate: Difference, images: float, groups: float) -> Estimate:
    """Give a rate Wilson's interval, which stays inside 0 to 1 and does not vanish at either.

    Its sample size is that of independent images with the rate's variance, but at most the number
    of `images` that the rate is a share of. Without a variance it is the number of their `groups`.
    """
    p = rate.diff
    if math.isnan(p):
        return Estimate(p)
    z, n = -ndtri(LEVEL / 2), groups
    if rate.tested:
        n = min(p * (1 - p) * (z / rate.half_width(LEVEL)) ** 2, images)
    centre = (p + z**2 / (2 * n)) / (1 + z**2 / n)
    half = z * math.sqrt(p * (1 - p) / n + z**2 / (4 * n**2)) / (1 + z**2 / n)
    return Estimate(p, min(centre - half, p), max(centre + half, p)).within(0, 1)


def roc_curve(scores: Floats, positive: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the false and the true positive rate at each threshold, from the highest down."""
    places = np.unique(-scores, return_inverse=True)[1] + 1
    false, true = (np.bincount(places, kind).cumsum() for kind in (~positive, positive))
    return false / false[-1], true / true[-1]
