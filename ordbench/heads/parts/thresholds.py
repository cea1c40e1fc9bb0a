"""Learned thresholds that stay in order."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from ordbench.heads.numerics import inverse_softplus, softplus
from ordbench.heads.parts.links import Link

ThresholdForm = Literal["softplus", "squares"]
MIN_GAP = 1e-3
MIN_SQUARE = 1e-8


class Thresholds(nn.Module):
    """b_k = b_(k−1) + a gap, which is MIN_GAP + softplus(α_k), or α_k².

    The papers of `clm` and `gp` use the square. It sticks at α = 0, where its gradient vanishes.
    MIN_SQUARE keeps its logarithm finite.
    """

    def __init__(
        self, start: Tensor, form: ThresholdForm = "softplus", learn_first: bool = True
    ) -> None:
        super().__init__()
        self.form = form
        gaps = start.detach().double().diff().clamp_min(2 * MIN_GAP)
        steps = gaps.sqrt() if form == "squares" else inverse_softplus(gaps - MIN_GAP)
        self.first = nn.Parameter(start[:1].float().clone(), learn_first)
        self.steps = nn.Parameter(steps.float())

    def forward(self) -> tuple[Tensor, Tensor]:
        """Return the (K−1,) thresholds and the (K−2,) gaps between them."""
        if self.form == "squares":
            gaps = MIN_SQUARE + self.steps.square()
        else:
            gaps = MIN_GAP + softplus(self.steps)
        return torch.cat([self.first, gaps]).cumsum(0), gaps


def initial_thresholds(rank_counts: Sequence[int], link: Link) -> Tensor:
    """Return the (K−1,) thresholds at which a latent of 0 predicts the rank frequencies."""
    smoothed = torch.tensor(rank_counts, dtype=torch.float64) + 0.5  # A rank may be empty.
    return link.quantile(smoothed.cumsum(0)[:-1] / smoothed.sum())
