"""Learned thresholds that stay in order."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ordbench.heads.links import Link
from ordbench.heads.numerics import inverse_softplus, softplus

MIN_GAP = 1e-3


class Thresholds(nn.Module):
    """b_k = b_(k−1) + MIN_GAP + softplus(α_k), started where a latent of 0 gives the rank shares.

    The papers' b_k = b_(k−1) + α_k² sticks at α = 0, where its gradient vanishes.
    """

    def __init__(self, rank_counts: Sequence[int], link: Link) -> None:
        super().__init__()
        smoothed = torch.tensor(rank_counts, dtype=torch.float64) + 0.5  # A rank may be empty.
        start = link.quantile(smoothed.cumsum(0)[:-1] / smoothed.sum())
        excess = (start.diff() - MIN_GAP).clamp_min(MIN_GAP)
        self.first = nn.Parameter(start[:1].float())
        self.steps = nn.Parameter(inverse_softplus(excess).float())

    def forward(self) -> tuple[Tensor, Tensor]:
        """The (K−1,) thresholds and the (K−2,) gaps between them."""
        gaps = MIN_GAP + softplus(self.steps)
        return torch.cat([self.first, self.first + gaps.cumsum(0)]), gaps
