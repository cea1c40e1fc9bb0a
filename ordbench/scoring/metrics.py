"""The built-in metrics, with distances on the declared scale and NaN for what is undefined."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordbench.scoring import confusion
from ordbench.scoring.auc import AucScorer
from ordbench.scoring.confusion import ConfusionScorer
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer, SummedScorer

CALIBRATION_BINS = 15
HEADLINE_METRICS = ("qwk", "mae", "accuracy")
ANY_AUC = "auc_K"
"""Stands for auc_1, auc_2 and so on, which are scored only when they are asked for."""


def _distance(p: Predictions) -> NDArray[np.int64]:
    return np.abs(p.rank - p.predicted)


def _kappa_terms(p: Predictions) -> NDArray[np.int64]:
    return np.array([p.rank, p.predicted, p.rank**2 + p.predicted**2, _distance(p) ** 2])


def _kappa(sums: Floats) -> Floats:
    """1 − Σ_n (y_n − q_n)² ÷ (1/N) Σ_m Σ_n (y_m − q_n)², with the double sum multiplied out."""
    n, truth, predicted, squares, errors = sums
    return 1 - n * errors / (n * squares - 2 * truth * predicted)


def _by_rank(p: Predictions, values: NDArray[Any]) -> NDArray[Any]:
    member = np.arange(p.num_ranks)[:, None] == p.rank
    return np.vstack([member, member * values])


def _over_ranks(reduce: Callable[[Floats], Floats], sums: Floats) -> Floats:
    """Reduce the ranks' means. An absent rank's is NaN, which `reduce` passes over."""
    counts, totals = np.split(sums[1:], 2)
    return reduce(totals / counts)


def _log_probs(p: Predictions) -> Floats:
    return np.asarray(p.log_probs, dtype=np.float64)


def _in_top(k: int, p: Predictions) -> NDArray[np.bool_]:
    """Check whether the true rank is among the k likeliest. A tie goes to the lower rank."""
    true = -_nll(p)
    columns = enumerate(_log_probs(p).T)
    ahead = sum((other > true) | ((other == true) & (rank < p.rank)) for rank, other in columns)
    return np.asarray(ahead < k)


def _nll(p: Predictions) -> Floats:
    return -_log_probs(p)[np.arange(len(p.rank)), p.rank]


def _rps(p: Predictions) -> Floats:
    up_to = accumulate(np.exp(_log_probs(p)).T[:-1])  # cumsum is slow over so short an axis.
    errors = (np.square(mass - (p.rank <= rank)) for rank, mass in enumerate(up_to))
    return np.asarray(sum(errors)) / (p.num_ranks - 1)


def _confidences(p: Predictions) -> tuple[NDArray[np.intp], Floats, NDArray[np.bool_]]:
    """Return each image's bin, the probability of its likeliest rank, and whether that is true."""
    log_probs = _log_probs(p)
    confidence = np.exp(log_probs.max(1))
    bins = np.digitize(confidence, np.linspace(0, 1, CALIBRATION_BINS + 1)[1:-1], right=True)
    return bins, confidence, log_probs.argmax(1) == p.rank


def _calibration_gaps(p: Predictions) -> Floats:
    bins, confidence, hit = _confidences(p)
    return (np.arange(CALIBRATION_BINS)[:, None] == bins) * (confidence - hit)


def calibration_bins(p: Predictions) -> Floats:
    """Count each bin's images, and sum their confidences and their hits, as (3, bins)."""
    bins, *terms = _confidences(p)
    return np.array([np.bincount(bins, term, CALIBRATION_BINS) for term in (None, *terms)])


def _is_unimodal(p: Predictions) -> NDArray[np.bool_]:
    """Check that no rise follows a fall. Steps within float32's rounding count as level."""
    steps = np.diff(np.exp(_log_probs(p)), axis=1)
    fallen = np.logical_or.accumulate(steps < -1e-7, axis=1)
    return np.asarray(~(fallen & (steps > 1e-7)).any(1))


def _mean_over_ranks(sums: Floats) -> Floats:
    return _over_ranks(lambda means: np.nansum(means, 0) / np.isfinite(means).sum(0), sums)


def _hits_by_rank(p: Predictions) -> NDArray[Any]:
    return _by_rank(p, _distance(p) == 0)


def _distances_by_rank(p: Predictions) -> NDArray[Any]:
    return _by_rank(p, _distance(p))


_of_probs = partial(SummedScorer, needs_probabilities=True)
METRICS: dict[str, Scorer] = {
    "qwk": SummedScorer("Quadratic weighted kappa", True, _kappa_terms, _kappa, best_rule="kappa"),
    "mae": SummedScorer("Mean absolute error, in ranks", False, _distance),
    "accuracy": SummedScorer(
        "Fraction of exact predictions", True, lambda p: _distance(p) == 0, best_rule="mode"
    ),
    "one_off": SummedScorer(
        "Fraction within one rank", True, lambda p: _distance(p) <= 1, best_rule="window"
    ),
    "ms": SummedScorer(
        "Minimum sensitivity: the lowest recall of any rank",
        True,
        _hits_by_rank,
        partial(_over_ranks, np.fmin.reduce),
        smooth=False,
        best_rule="balanced mode",
    ),
    "amae": SummedScorer(
        "Mean of the ranks' MAEs",
        False,
        _distances_by_rank,
        _mean_over_ranks,
        best_rule="balanced median",
    ),
    "mmae": SummedScorer(
        "Largest of the ranks' MAEs",
        False,
        _distances_by_rank,
        partial(_over_ranks, np.fmax.reduce),
        smooth=False,
        best_rule="balanced median",
    ),
    "top2": _of_probs("Fraction with the true rank in the top two", True, partial(_in_top, 2)),
    "top3": _of_probs("Fraction with the true rank in the top three", True, partial(_in_top, 3)),
    "nll": _of_probs("Negative log-likelihood, in nats", False, _nll),
    "rps": _of_probs("Ranked probability score, divided by K − 1", False, _rps),
    "ece": _of_probs(
        f"Expected calibration error of the likeliest rank, in {CALIBRATION_BINS} equal bins",
        False,
        _calibration_gaps,
        lambda sums: np.abs(sums[1:]).sum(0) / sums[0],
        smooth=False,
    ),
    "unimodality": _of_probs("Fraction of distributions with one peak", True, _is_unimodal),
    "balanced_accuracy": SummedScorer(
        "Mean of the ranks' recalls",
        True,
        _hits_by_rank,
        _mean_over_ranks,
        best_rule="balanced mode",
    ),
    "macro_f1": ConfusionScorer(
        "Mean of the ranks' F1 scores", True, confusion.macro_f1, best_rule="balanced mode"
    ),
    "rmse": SummedScorer(
        "Root mean squared error, in ranks",
        False,
        lambda p: _distance(p) ** 2,
        lambda sums: np.sqrt(sums[1] / sums[0]),
        best_rule="mean",
    ),
    "linear_kappa": ConfusionScorer(
        "Linear weighted kappa", True, confusion.linear_kappa, best_rule="kappa"
    ),
    "spearman": ConfusionScorer(
        "Rank correlation by Spearman's ρ", True, confusion.spearman, best_rule="kappa"
    ),
    "kendall": ConfusionScorer(
        "Rank correlation by Kendall's τ-b", True, confusion.kendall, best_rule="kappa"
    ),
}


def built_in_metric(name: object) -> Scorer | None:
    """Look a name up in METRICS, or read it as an AUC's."""
    if not isinstance(name, str):
        return None
    cut = re.fullmatch("auc_([1-9][0-9]{0,3})", name)
    return AucScorer.at(int(cut[1])) if cut else METRICS.get(name)


def score_all(
    predictions: Predictions, names: Mapping[str, Scorer] | Iterable[str] = METRICS
) -> dict[str, float | None]:
    """Compute the given or the named metrics. An undefined one is None, as JSON has no NaN."""
    scorers = names if isinstance(names, Mapping) else {name: METRICS[name] for name in names}
    values = {name: scorer(predictions) for name, scorer in scorers.items()}
    return {name: value if np.isfinite(value) else None for name, value in values.items()}
