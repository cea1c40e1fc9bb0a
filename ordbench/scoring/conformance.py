"""The rules that a user's metric keeps. Each check is named for its rule."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ordbench.conformance import Finding, require, run_checks
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Scorer
from ordbench.scoring.user_metrics import ChosenMetric, Metric

RANKS = 5


def check(name: str | type[Metric], /, **options: Any) -> Iterator[Finding]:
    """Run every check. Raise InputError for an unknown name or a wrong option."""
    return run_checks(CHECKS, ChosenMetric.parse({"name": name, **options}).scorer)


def made_up(noise: float, num_ranks: int = RANKS) -> Predictions:
    """Make up a model's outputs, whose errors have an SD of `noise` ranks."""
    images = np.arange(40 * num_ranks)
    rank = images % num_ranks
    seen = rank + noise * np.random.default_rng(0).normal(size=len(images))
    logits = -np.abs(np.arange(num_ranks) - seen[:, None]) / noise
    log_probs = logits - np.logaddexp.reduce(logits, 1, keepdims=True)
    return Predictions(num_ranks, images, images, rank, log_probs.argmax(1), log_probs)


def gives_a_finite_number(metric: Scorer) -> None:
    require(np.isfinite(value := metric(made_up(1))), f"it gives {value} for a usual model")


def prefers_a_better_model(metric: Scorer) -> None:
    good, bad = metric(made_up(0.1)), metric(made_up(3))
    require(
        metric.sort_key(good) >= metric.sort_key(bad),
        f"a perfect model scores {good:.3g} and a poor one {bad:.3g}. Check higher_is_better",
    )


def takes_a_head_without_probabilities(metric: Scorer) -> None:
    value = metric(replace(made_up(1), log_probs=None))
    require(
        metric.needs_probabilities or np.isfinite(value),
        f"it gives {value} where probs is None. Set needs_probabilities = True",
    )


def takes_absent_ranks_and_a_collapsed_model(metric: Scorer) -> None:
    """Either may give NaN, but must not raise an error."""
    p = made_up(1)
    metric(p.take(np.flatnonzero(np.isin(p.rank, (0, RANKS - 1)))))
    metric(replace(p, predicted=np.zeros_like(p.rank)))


def depends_on_the_images_alone(metric: Scorer) -> None:
    p = made_up(1)
    shuffled = p.take(np.random.default_rng(0).permutation(len(p.rank)))
    same = np.isclose(metric(p), metric(shuffled), equal_nan=True)
    require(same, "it changes with the order of the images, or from one call to the next")


CHECKS = (
    gives_a_finite_number,
    prefers_a_better_model,
    takes_a_head_without_probabilities,
    takes_absent_ranks_and_a_collapsed_model,
    depends_on_the_images_alone,
)
