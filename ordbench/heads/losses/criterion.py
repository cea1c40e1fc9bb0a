"""The loss that a head's options name, with its soft labels and class weights."""

from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ordbench.errors import InputError, unknown
from ordbench.heads import LOSSES
from ordbench.heads.losses import soft_labels
from ordbench.heads.losses.base import OrdinalLoss
from ordbench.registry import Component

LossName = Literal["nll", "qwk", "emd", "expected_se"]
"""The losses that trial ids and `config.loss` hold by name alone, as they have no options."""
AnyLoss = LossName | Component[OrdinalLoss, OrdinalLoss.Config]


class UnusableLossError(InputError):
    """A head has called a loss that does not exist, or that it has no probabilities for."""


class Loss(nn.Module):
    """Computes the loss that `options` name. On soft labels q, `nll` is −mean Σ_k q_yk log p_k.

    Args:
        options: A head's options.
        num_ranks: The number of ranks.
        rank_counts: The number of training images in each rank, for a loss that needs them.
    """

    targets: Tensor | None
    class_weights: Tensor | None

    def __init__(self, options: Any, num_ranks: int, rank_counts: Sequence[int] = ()) -> None:
        super().__init__()
        self.name: str = getattr(options.loss, "name", options.loss)
        self.register_buffer("targets", _soft_targets(options, num_ranks), persistent=False)
        self.register_buffer("class_weights", None, persistent=False)
        self.function: OrdinalLoss | None = None
        # Any other name is the head's own, such as bce, and the head computes that loss itself.
        if isinstance(options.loss, Component) or self.name in LOSSES.entries:
            loss = LOSSES.component(options.loss)
            unknown_counts: Any = [None] * num_ranks  # A loss that reads them fails at once.
            self.function = loss.kind(rank_counts or unknown_counts, loss.config)

    def forward(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        if self.function is None:
            raise UnusableLossError(unknown("loss", self.name, LOSSES.descriptions()))
        weights = self.class_weights
        if self.targets is not None:
            losses = -(self.targets[ranks] * log_probs).sum(1)
            return (losses if weights is None else weights[ranks] * losses).mean()
        if weights is None:
            return self.function(log_probs, ranks)
        return self.function.weighted(log_probs, ranks, weights)


def _soft_targets(options: Any, num_ranks: int) -> Tensor | None:
    """Return the (K, K) targets by true rank, or None if the options ask for no soft labels."""
    if options.loss != "nll":
        return None
    match getattr(options, "soft_labels", "none"):
        case "exponential":
            soft = soft_labels.exponential(num_ranks, options.soft_temperature)
        case "binomial":
            soft = soft_labels.binomial(num_ranks)
        case "beta":
            soft = soft_labels.beta(num_ranks)
        case "triangular":
            soft = soft_labels.triangular(num_ranks, options.soft_share)
        case "geometric":
            soft = soft_labels.geometric(num_ranks, options.soft_alpha)
        case _:
            return None
    return torch.eye(num_ranks).lerp(torch.from_numpy(soft).float(), options.soft_weight)
