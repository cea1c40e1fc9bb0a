"""The loss that a head's options name, with its soft labels and class weights."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor, nn

from ordbench import heads
from ordbench.errors import InputError, unknown
from ordbench.heads.losses import soft_labels
from ordbench.heads.losses.base import OrdinalLoss
from ordbench.heads.losses.cross_entropy import nll
from ordbench.heads.losses.earth_mover import emd
from ordbench.heads.losses.expected_error import expected_se
from ordbench.heads.losses.kappa import qwk
from ordbench.registry import Component

LossName = Literal["nll", "qwk", "emd", "expected_se"]
"""The losses without options. A head's `config.loss` holds these as text."""
AnyLoss = LossName | Component[OrdinalLoss, OrdinalLoss.Config]
LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "nll": nll,
    "qwk": qwk,
    "emd": emd,
    "expected_se": expected_se,
}
"""Those losses as functions. `ordbench.heads.LOSSES` is the registry of all losses."""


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
        self.register_buffer("targets", _targets(options, num_ranks), persistent=False)
        self.register_buffer("class_weights", None, persistent=False)
        self.function: OrdinalLoss | None = None
        # Any other name is the head's own, such as bce, and the head computes that loss itself.
        if isinstance(options.loss, Component) or self.name in heads.LOSSES.entries:
            chosen = heads.LOSSES.component(options.loss)
            unknown_counts: Any = [None] * num_ranks  # A loss that reads them fails at once.
            self.function = chosen.kind(rank_counts or unknown_counts, chosen.config)

    def forward(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        weights = self.class_weights
        if self.targets is not None:
            losses = -(self.targets[ranks] * log_probs).sum(1)
            return (losses if weights is None else weights[ranks] * losses).mean()
        if self.function is None:
            if self.name not in LOSSES:
                raise UnusableLossError(unknown("loss", self.name, heads.LOSSES.descriptions()))
            return LOSSES[self.name](log_probs, ranks)
        if weights is None:
            return self.function(log_probs, ranks)
        return self.function.weighted(log_probs, ranks, weights)


def _targets(options: Any, num_ranks: int) -> Tensor | None:
    match getattr(options, "soft_labels", "none") if options.loss == "nll" else "none":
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
