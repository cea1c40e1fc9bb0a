"""Gong et al., "RankSim: ranking similarity regularization for deep imbalanced regression"
(2022)."""

import math
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from ordbench.heads.feature_methods.base import FeatureLoss
from ordbench.heads.feature_methods.geometry import rank_gaps, unit_length
from ordbench.settings import Space


def one_image_per_rank(ranks: Tensor, num_ranks: int) -> tuple[Tensor, Tensor]:
    """Draw a (K,) row for each rank, and say whether the batch has that rank at all.

    The rows are in the order of their ranks or, if no rank repeats, in the batch's order.
    """
    scale = torch.arange(num_ranks, device=ranks.device)
    members = scale[:, None] == ranks
    rows = torch.rand(len(ranks), device=ranks.device).where(members, -1).argmax(1)
    present = members.any(1)
    order = torch.where(present.sum() < len(ranks), scale, rows).argsort(stable=True)
    return rows[order], present[order]


class RankSim(FeatureLoss):
    """γ Σ_i ‖R(S_i) − R(−d_i)‖² / m, over one image for each of the batch's m ranks.

    S_ij = ẑ_i·ẑ_j, and R gives each entry's place in descending order, divided by m. R has no
    gradient, so S_i gets (R(S_i + λ g) − R(S_i)) / λ, where g is the gradient of R(S_i).
    """

    search_space: ClassVar[Space] = {"feature_method.weight": {"log": [0.3, 300]}}

    class Config(FeatureLoss.Config):
        weight: PositiveFloat = 100.0
        interpolation: PositiveFloat = 2.0

    def forward(self, features: Tensor, ranks: Tensor) -> Tensor:
        rows, present = one_image_per_rank(ranks, self.num_ranks)
        directions = unit_length(features[rows])
        similarities = directions @ directions.T
        pairs = present[:, None] & present
        size = present.sum().to(features.dtype)

        def places(values: Tensor) -> Tensor:
            """Apply R. The later of two equal entries comes first, and absent ranks come last."""
            below = values.where(present, -math.inf).argsort(stable=True).argsort()
            return ((self.num_ranks - below) / size).where(pairs, 0)

        weight, step = self.config.weight, self.config.interpolation
        fixed = similarities.detach()
        placed = places(fixed)
        errors = placed - places(-rank_gaps(ranks[rows]).to(features.dtype))
        gradient = (places(fixed + step * 2 * weight * errors / size) - placed) / step
        # The second term is 0, and only carries the gradient.
        return weight * errors.square().sum() / size + (gradient * (similarities - fixed)).sum()
