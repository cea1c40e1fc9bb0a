"""A scorer is a metric as the rest of ordbench uses it: to rank runs, and to resample groups."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordbench.scoring.predictions import Predictions

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
RESAMPLES = 500


@lru_cache(maxsize=2)  # A report draws both the groups, and blocks of them.
def bootstrap_draws(groups: int) -> Floats:
    """Count how often each bootstrap draws each group, as (G, B). A fixed seed makes it repeat."""
    rng = np.random.default_rng(0)
    drawn = (rng.integers(groups, size=groups) for _ in range(RESAMPLES))
    return np.array([np.bincount(draw, minlength=groups) for draw in drawn], np.float64).T


def bootstrap_rows(predictions: Predictions) -> Iterator[NDArray[np.intp]]:
    """Yield the images of each bootstrap draw, with a group's as often as it was drawn."""
    groups = predictions.group_numbers
    for counts in bootstrap_draws(groups.max() + 1).T:
        yield np.repeat(np.arange(len(groups)), counts[groups].astype(np.intp))


@dataclass(frozen=True)
class Scorer(ABC):
    """Scores predictions. A subclass defines `score`, and may resample more quickly than here."""

    description: str
    higher_is_better: bool
    needs_probabilities: bool = field(default=False, kw_only=True)
    """If so, it scores the probabilities, and no decoder changes it."""
    smooth: bool = field(default=True, kw_only=True)
    """A metric that is not known to be smooth is tested by a bootstrap, and not by a jackknife."""
    best_rule: str = field(default="median", kw_only=True)
    """The decoder that `auto` stands for."""

    def __call__(self, predictions: Predictions) -> float:
        if self.needs_probabilities and predictions.log_probs is None:
            return np.nan
        return self.score(predictions)

    @abstractmethod
    def score(self, predictions: Predictions) -> float:
        """Return the metric, or NaN where it is undefined."""

    def leave_one_group_out(self, predictions: Predictions) -> Floats:
        """Score without each group in turn. The (G,) values follow the sorted group ids."""
        groups = predictions.group_numbers
        kept = (np.flatnonzero(groups != group) for group in range(groups.max() + 1))
        return np.array([self(predictions.take(rows)) for rows in kept])

    def bootstrap(self, predictions: Predictions, member: Mask | None = None) -> Floats:
        """Score (B,) bootstrap draws of the groups, or only the `member` images in each.

        All runs on one test set get the same draws.
        """
        draws = bootstrap_rows(predictions)
        kept = draws if member is None else (rows[member[rows]] for rows in draws)
        return np.array([self.on_draw(predictions, rows) for rows in kept])

    def on_draw(self, predictions: Predictions, rows: NDArray[np.intp]) -> float:
        """Score one bootstrap draw, which may lack a rank or be empty."""
        return self(predictions.take(rows)) if len(rows) else np.nan

    def resampled(self, predictions: Predictions) -> Floats:
        """Return the jackknife values of a smooth metric, and the bootstrap values of any other."""
        return (self.leave_one_group_out if self.smooth else self.bootstrap)(predictions)

    @property
    def can_run(self) -> bool:
        """False for a stored metric whose code the user has not asked to run."""
        return True

    def outputs_used(self, predictions: Predictions) -> list[NDArray[Any]]:
        """Return those of a model's outputs that the metric depends on."""
        outputs = predictions.log_probs if self.needs_probabilities else predictions.predicted
        return [] if outputs is None else [outputs]

    def sort_key(self, value: float | None) -> float:
        """Return a key under which larger is better and an undefined value never wins."""
        if value is None or np.isnan(value):
            return -np.inf
        return value if self.higher_is_better else -value

    def sort_key_of_runs(self, values: Iterable[float | None]) -> tuple[int, float]:
        """Prefer more scored runs, and then the better mean, so that one lucky run cannot win."""
        scores = [value for value in values if value is not None]
        return len(scores), self.sort_key(fmean(scores) if scores else None)


def _mean(sums: Floats) -> Floats:
    return sums[1] / sums[0]


@dataclass(frozen=True)
class SummedScorer(Scorer):
    """A function of sums over images. Leaving a group out is then a subtraction."""

    terms: Callable[[Predictions], NDArray[Any]]
    """Computes (N,) or (T, N) terms, which are then summed over the images."""
    combine: Callable[[Floats], Floats] = _mean
    """Turns (1 + T, ...) sums, of which the first counts the images, into (...) values."""

    def score(self, predictions: Predictions) -> float:
        sums = np.atleast_2d(self.terms(predictions)).sum(1)
        return float(self._value(np.append(float(len(predictions.rank)), sums)))

    def leave_one_group_out(self, predictions: Predictions) -> Floats:
        sums = self._by_group(predictions)
        with np.errstate(invalid="ignore"):  # An NLL may be infinite.
            return self._value(sums.sum(1, keepdims=True) - sums)

    def bootstrap(self, predictions: Predictions, member: Mask | None = None) -> Floats:
        # Multiples of 2⁻³⁰ add up exactly, so the product is the same with any thread count.
        sums = np.round(self._by_group(predictions, member) * 2**30) / 2**30
        return self._value(sums @ bootstrap_draws(sums.shape[1]))

    def _by_group(self, predictions: Predictions, member: Mask | None = None) -> Floats:
        rows = np.vstack([np.ones(len(predictions.rank)), self.terms(predictions)])
        rows = rows if member is None else np.where(member, rows, 0)
        return np.array([np.bincount(predictions.group_numbers, row) for row in rows])

    def _value(self, sums: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.combine(sums)
