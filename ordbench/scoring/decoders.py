"""The rules that turn a head's outputs into ranks.

`mode`, `median` and `mean` take (N, K) probabilities and give (N,) ranks. Each is written once for
both NumPy and torch, and `library` is the one that made the array.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any, Literal, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Scorer

DecoderName = Literal["mode", "median", "mean"]
SharedName = Literal["auto", DecoderName, "kappa"]
"""What a user may ask all heads to decode by."""
RULES = (*get_args(DecoderName), "kappa", "window", "balanced mode", "balanced median")
OWN = "own"
"""The rule that keeps the ranks that a head has predicted."""


def mode(probs: Any, library: ModuleType = np) -> Any:
    """Return the likeliest rank, and the lower one in a tie. Log-probabilities work too."""
    return probs.argmax(1)


def median(probs: Any, library: ModuleType = np) -> Any:
    """Return the first rank k with P(y ≤ k) ≥ 1/2."""
    return (probs.cumsum(1)[:, :-1] < 0.5).sum(1)


def mean(probs: Any, library: ModuleType = np) -> Any:
    """Return the expected rank, rounded."""
    return library.asarray(expected_rank(probs, library).round(), dtype=library.int64)


def expected_rank(probs: Any, library: ModuleType = np) -> Any:
    return (probs * library.arange(probs.shape[1], device=probs.device)).sum(1)


def window(probs: Any) -> Any:
    """Return the rank that holds the most probability together with its two neighbours."""
    padded = np.pad(probs, ((0, 0), (1, 1)))
    return mode(padded[:, :-2] + probs + padded[:, 2:])


DECODERS: dict[str, Callable[..., Any]] = {"mode": mode, "median": median, "mean": mean}


def rule_for(asked: str, metric: Scorer) -> str:
    """Resolve `auto` to the best rule for `metric`. No rule changes a metric of probabilities."""
    return metric.best_rule if asked == "auto" else asked


def can_decode(rule: str, has_probabilities: bool, has_score: bool) -> bool:
    """Say whether a rule applies to a head. If it does not, the head keeps its own."""
    return rule != OWN and (has_probabilities or (has_score and rule == "kappa"))


class Decoder(BaseModel, frozen=True):
    """A rule together with the values that were fitted for it. Call it on predictions."""

    rule: str = OWN
    slope: float = 1.0
    intercept: float = 0.0
    """The `kappa` rule rounds slope · m + intercept, where m is the expected rank."""
    frequencies: tuple[float, ...] = ()
    """The ranks' frequencies in training, which the balanced rules divide by. Empty if equal."""

    def fitted(self, *vals: Predictions) -> Self:
        """Fit the `kappa` rule, so that predictions have the true ranks' mean and variance.

        Given several models' predictions, each of its own images, it fits the models' average. The
        moments are then averaged too, as pooling would count a shift between models as spread.
        """
        if self.rule != "kappa" or not all(map(self.applies_to, vals)):
            return self
        pairs = [(val.rank, _position(val)) for val in vals]
        true_mean, own_mean = np.mean([(y.mean(), m.mean()) for y, m in pairs], 0)
        true_sd, own_sd = np.mean([(y.std(), m.std()) for y, m in pairs], 0)
        slope = true_sd / own_sd if own_sd > 1e-9 else 0.0
        intercept = true_mean - slope * own_mean
        return self.model_copy(update={"slope": float(slope), "intercept": float(intercept)})

    def applies_to(self, p: Predictions) -> bool:
        return can_decode(self.rule, p.log_probs is not None, p.score is not None)

    def __call__(self, p: Predictions) -> Predictions:
        return replace(p, predicted=self._ranks(p)) if self.applies_to(p) else p

    def _ranks(self, p: Predictions) -> NDArray[np.int64]:
        if self.rule == "kappa":
            ranks = np.round(self.slope * _position(p) + self.intercept)
            return ranks.clip(0, p.num_ranks - 1).astype(np.int64)
        probs: Any = p.probs
        if self.rule.startswith("balanced") and self.frequencies:
            # A rank that training never saw keeps its small probability.
            probs = probs / [frequency or 1 for frequency in self.frequencies]
            probs /= probs.sum(1, keepdims=True)
        return (DECODERS | {"window": window})[self.rule.removeprefix("balanced ")](probs)


def _position(p: Predictions) -> NDArray[np.float64]:
    """Return each image's expected rank or, for a head without probabilities, its score."""
    if p.probs is not None:
        return expected_rank(p.probs)
    return np.asarray(p.score, np.float64).clip(-1e38, 1e38)


def rank_frequencies(ranks: NDArray[np.int64], num_ranks: int) -> tuple[float, ...]:
    return tuple((np.bincount(ranks, minlength=num_ranks) / len(ranks)).tolist())


def decoded(predictions: Predictions, decoder: str) -> Predictions:
    """Predict the ranks again by a rule that needs no fitting."""
    return Decoder(rule=decoder)(predictions)


def recognised_rule(outputs: Sequence[Predictions]) -> str:
    """Name the rule that gave these predicted ranks from their probabilities, or else `own`."""
    if not outputs or any(p.probs is None for p in outputs):
        return OWN
    agreement = {
        name: np.mean([np.mean(rule(p.probs) == p.predicted) for p in outputs])
        for name, rule in DECODERS.items()
    }
    best = max(agreement, key=agreement.__getitem__)
    return best if agreement[best] >= 0.999 else OWN  # A head rounds in float32.
