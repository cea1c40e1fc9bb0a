"""Metrics of the confusion matrix. Each takes (..., K, K) counts with one row per true rank."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer

CELLS_AT_ONCE = 2_000_000


def confusion_matrix(p: Predictions) -> Floats:
    k = p.num_ranks
    return np.bincount(p.rank * k + p.predicted, minlength=k * k).reshape(k, k).astype(np.float64)


@dataclass(frozen=True)
class ConfusionScorer(Scorer):
    """A function of the confusion matrix. Leaving a group out subtracts that group's counts."""

    of_counts: Callable[[Floats], Floats]

    def score(self, predictions: Predictions) -> float:
        return float(self._value(confusion_matrix(predictions)))

    def leave_one_group_out(self, predictions: Predictions) -> Floats:
        k = predictions.num_ranks
        groups = predictions.group_numbers
        whole = confusion_matrix(predictions)
        cells = predictions.rank * k + predictions.predicted
        count = groups.max() + 1
        step = max(CELLS_AT_ONCE // k**2, 1)
        values = []
        for first in range(0, count, step):
            rows = (groups >= first) & (groups < first + step)
            size = min(step, count - first) * k**2
            left_out = np.bincount((groups[rows] - first) * k**2 + cells[rows], minlength=size)
            values.append(self._value(whole - left_out.reshape(-1, k, k)))
        return np.concatenate(values)

    def _value(self, counts: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.of_counts(counts)


def macro_f1(counts: Floats) -> Floats:
    """Average 2 TP / (2 TP + FP + FN) over the ranks that are true or predicted for some image."""
    f1 = 2 * np.diagonal(counts, 0, -2, -1) / (counts.sum(-1) + counts.sum(-2))
    return np.nansum(f1, -1) / np.isfinite(f1).sum(-1)


def linear_kappa(counts: Floats) -> Floats:
    scale = np.arange(counts.shape[-1])
    costs = np.abs(scale[:, None] - scale)
    true, predicted = counts.sum(-1), counts.sum(-2)
    expected = ((true @ costs) * predicted).sum(-1) / true.sum(-1)
    return 1 - (counts * costs).sum((-2, -1)) / expected


def spearman(counts: Floats) -> Floats:
    """Pearson's correlation of the images' places in order, where ties share their mean place."""
    margins = counts.sum(-1), counts.sum(-2)
    a, b = (n.cumsum(-1) - n / 2 - n.sum(-1, keepdims=True) / 2 for n in margins)
    products = (a[..., :, None] * counts * b[..., None, :]).sum((-2, -1))
    return products / np.sqrt((margins[0] * a**2).sum(-1) * (margins[1] * b**2).sum(-1))


def kendall(counts: Floats) -> Floats:
    """Kendall's τ-b: concordant minus discordant pairs, over the pairs without a tie."""
    above = counts.cumsum(-2) - counts  # The images of a lower true rank, by predicted rank.
    lower = above.cumsum(-1) - above
    higher = above.sum(-1, keepdims=True) - lower - above
    untied = [(n.sum(-1) ** 2 - (n**2).sum(-1)) / 2 for n in (counts.sum(-1), counts.sum(-2))]
    return (counts * (lower - higher)).sum((-2, -1)) / np.sqrt(untied[0] * untied[1])
