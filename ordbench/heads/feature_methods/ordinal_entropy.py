"""Zhang et al., "Improving deep regression with ordinal entropy" (2023)."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from ordbench.heads.feature_methods.base import FeatureLoss
from ordbench.heads.feature_methods.geometry import (
    distances,
    mean_where,
    rank_gaps,
    root,
    unit_length,
)
from ordbench.settings import Space


class OrdinalEntropy(FeatureLoss):
    """mean ‖ẑ_i − c_(y_i)‖ − mean w_ab ‖c_a − c_b‖, over the ranks a ≠ b of the batch.

    c_a is the direction of rank a's mean, and w_ab = (|a − b| − smallest gap) / largest gap.
    """

    search_space: ClassVar[Space] = {"feature_method.weight": {"log": [0.01, 3]}}

    class Config(FeatureLoss.Config):
        weight: PositiveFloat = 1.0

    def forward(self, features: Tensor, ranks: Tensor) -> Tensor:
        scale = torch.arange(self.num_ranks, device=ranks.device)
        members = scale[:, None] == ranks
        sizes = members.sum(1)
        centres = unit_length(members.to(features.dtype) @ features)

        from_centre = root((unit_length(features) - centres[ranks]).square().sum(1))
        tightness = mean_where(from_centre, (sizes[ranks] > 1) & (from_centre > 0))

        gaps = rank_gaps(scale).to(features.dtype)
        pairs = (sizes[:, None] > 0) & (sizes > 0) & (gaps > 0)
        smallest = gaps.where(pairs, self.num_ranks).min()
        largest = gaps.where(pairs, 1).max()
        diversity = mean_where((gaps - smallest) / largest * distances(centres), pairs)
        return self.config.weight * (tightness - diversity)
