"""The area under the ROC curve for the question "is the rank at least k?"."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer


@dataclass(frozen=True)
class AucScorer(Scorer):
    """The fraction of pairs across the cut that P(y ≥ k) puts in order. A tie counts half."""

    cut: int

    @classmethod
    def at(cls, cut: int) -> Self:
        description = f"Area under the ROC curve for rank {cut} or higher, counting ranks from 0"
        return cls(description, True, cut, needs_probabilities=True)

    def score(self, predictions: Predictions) -> float:
        area = auc(self._places(predictions), predictions.rank >= self.cut)
        return np.nan if area is None else area

    def leave_one_group_out(self, predictions: Predictions) -> Floats:
        """Take each group's pairs away. Those inside the group would otherwise go twice."""
        positive = predictions.rank >= self.cut
        groups = predictions.group_numbers
        places = self._places(predictions)
        high, low = places[positive], places[~positive]
        high_groups, low_groups = groups[positive], groups[~positive]

        def by_group(members: NDArray[np.intp], values: Floats | None = None) -> Floats:
            return np.bincount(members, values, groups.max() + 1).astype(np.float64)

        wins = _below(high, low)
        keys = low_groups * len(places) + low  # Sorted by these, a group's images stand together.
        starts = high_groups * len(places)
        inside = _below(starts + high, keys) - _below(starts - 0.5, keys)
        lost = by_group(high_groups, wins - inside) + by_group(low_groups, _below(-low, -high))
        pairs = (len(high) - by_group(high_groups)) * (len(low) - by_group(low_groups))
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(pairs > 0, (wins.sum() - lost) / pairs, np.nan)

    def _places(self, p: Predictions) -> NDArray[np.intp]:
        """Number the images by their log-odds, which stay apart where probabilities round to 1."""
        log_probs = np.asarray(p.log_probs, np.float64)
        lower, upper = (np.logaddexp.reduce(side, 1) for side in np.hsplit(log_probs, [self.cut]))
        return np.unique(upper - lower, return_inverse=True)[1]


def auc(values: NDArray[np.number], positive: NDArray[np.bool_]) -> float | None:
    """Return the fraction of (positive, other) pairs in which the positive value is larger."""
    if positive.all() or not positive.any():
        return None
    ordered = np.sort(values[positive])  # Searching is several times quicker in order.
    return float(_below(ordered, values[~positive]).mean() / (~positive).sum())


def _below(values: NDArray[np.number], others: NDArray[np.number]) -> Floats:
    """Count the `others` below each value. An equal one counts half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / 2
