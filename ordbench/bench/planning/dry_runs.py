"""Tries a head, its loss and a metric on made-up inputs, so that planning shows their mistakes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ordbench.errors import SettingError, describe_error
from ordbench.heads import Head, OrdinalLoss
from ordbench.heads.losses.criterion import UnusableLossError
from ordbench.registry import Component
from ordbench.scoring.conformance import made_up
from ordbench.scoring.scorers import Scorer
from ordbench.scoring.user_metrics import MetricError

WIDTH = 64
ChosenHead = Component[Head, Head.Config]


@dataclass(frozen=True)
class HeadTraits:
    """What trying a head out has shown."""

    has_probabilities: bool
    has_score: bool


@torch.no_grad()
def try_head(head: ChosenHead, rank_counts: Sequence[int]) -> HeadTraits:
    try:
        built = head.kind(WIDTH, rank_counts, head.config).eval()
        output = built.predict(torch.randn(2, WIDTH))
        traits = HeadTraits(output.log_probs is not None, output.score is not None)
    except Exception as error:  # A plug-in may fail in any way.
        problem = f"{head.name} fails on {WIDTH} features ({describe_error(error)})"
        raise SettingError(("name",), f"{problem}. `ordbench check` says more") from None
    _try_loss(head, built)
    return traits


def _try_loss(head: ChosenHead, built: Head) -> None:
    loss = head.config.loss_component
    is_users = loss is not None and loss.plugin is not None
    if not (head.plugin or is_users):
        return
    try:
        value = built.loss(*_batch(built.num_ranks))
        if is_users and value.ndim:
            raise ValueError(f"it has to return a scalar, not the shape {tuple(value.shape)}")
    except UnusableLossError as error:
        raise SettingError(("loss",), str(error)) from None
    except Exception as error:
        # A plug-in head's own loss may need its hooks to be called first, so it is not judged here.
        if loss and is_users:
            problem = f"{loss.name} fails ({describe_error(error)}). `ordbench check` says more"
            raise SettingError(("loss",), problem) from None


@torch.no_grad()
def try_class_weights(head: ChosenHead, num_ranks: int, sampling: Sequence[str]) -> None:
    """Refuse class weights where they would count twice, be ignored, or be wrongly applied."""
    if balanced := set(sampling) - {"plain"}:
        problem = f"{min(balanced)} sampling already gives each rank the same weight"
        raise SettingError(("class_weights",), f"{problem}. Set train.sampling: plain")
    loss = head.config.loss_component
    if not (head.plugin or (loss and loss.plugin)):
        return
    features, ranks = _batch(num_ranks)
    uneven_counts = [10 * 3 ** (rank % 3) for rank in range(num_ranks)]
    built = head.kind(WIDTH, uneven_counts, head.config).eval()
    for part in (module for module in built.modules() if isinstance(module, OrdinalLoss)):
        log_probs = torch.randn(len(ranks), num_ranks).log_softmax(1)
        with_equal_weights = part.weighted(log_probs, ranks, torch.ones(num_ranks))
        if not with_equal_weights.isclose(part(log_probs, ranks), 1e-3):
            problem = "is no mean over images, so it has to define `weighted`"
            raise SettingError(("class_weights",), f"{type(part).__name__} {problem}")
    is_ignored = False
    with suppress(Exception):  # A plug-in head's loss may need its hooks to be called first.
        plain = built.loss(features, ranks)
        is_ignored = bool(built.use_class_weights().loss(features, ranks) == plain)
    if is_ignored:
        problem = "ignores them. Pass its images' losses through `self.class_weighted`"
        raise SettingError(("class_weights",), f"the loss of {head.name} {problem}")


def try_metric(metric: Scorer, num_ranks: int, has_probabilities: bool) -> None:
    predictions = made_up(1, num_ranks)
    try:
        metric(predictions if has_probabilities else replace(predictions, log_probs=None))
    except MetricError as error:
        given = "" if has_probabilities else ", for a head that gives no probabilities"
        raise SettingError((), f"{error}{given}. `ordbench check` says more") from None


def _batch(num_ranks: int) -> tuple[Tensor, Tensor]:
    ranks = torch.arange(4 * num_ranks) % num_ranks
    return torch.randn(len(ranks), WIDTH), ranks
