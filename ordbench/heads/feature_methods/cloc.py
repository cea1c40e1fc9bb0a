"""Pitawela et al., "CLOC: contrastive learning for ordinal classification with multi-margin N-pair
loss" (2025)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads.base import Head, Stage
from ordbench.heads.feature_methods.base import FeatureLoss
from ordbench.heads.feature_methods.geometry import identity_mask, unit_length
from ordbench.heads.numerics import inverse_softplus, softplus
from ordbench.settings import Space


def hinge_sums(values: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """Return Σ_j Σ_k max(0, v_k − v_j) for each row, over its positives j and its negatives k.

    In a sorted row, a negative is added once for each positive before it, and a positive is
    subtracted once for each negative after it. That needs N² memory, where all triplets need N³.
    """
    values, order = values.sort(stable=True)
    positive, negative = positive.gather(1, order), negative.gather(1, order)
    positives_before = positive.cumsum(1)
    negatives_after = negative.sum(1, keepdim=True) - negative.cumsum(1)
    return (values * (negative * positives_before - positive * negatives_after)).sum(1)


class CLOC(FeatureLoss):
    """The mean over i of Σ_j Σ_k max(0, M_ik + ẑ_i·ẑ_k − ẑ_i·ẑ_j) / (|P_i| |N_i|²).

    j is in P_i, the other images of i's rank, and k is in N_i, the images of other ranks. M_ik sums
    the learned margins between the ranks of i and k.
    """

    search_space: ClassVar[Space] = {"feature_method.weight": {"log": [0.3, 300]}}

    class Config(FeatureLoss.Config):
        weight: PositiveFloat = 1.0
        share: float = Field(0.5, gt=0, lt=1)

        def smallest_batch(self) -> int:
            return 3

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        margins = torch.empty(self.num_ranks - 1).uniform_(0.5, 1)
        self.raw_margins = nn.Parameter(inverse_softplus(margins))

    def forward(self, features: Tensor, ranks: Tensor) -> Tensor:
        places = F.pad(softplus(self.raw_margins).cumsum(0), (1, 0))[ranks]
        margins = (places[:, None] - places).abs()  # They are 0 within a rank.
        negative = ranks[:, None] != ranks
        positive = ~(negative | identity_mask(ranks))
        directions = unit_length(features)
        sums = hinge_sums(margins + directions @ directions.T, positive, negative)
        divisors = positive.sum(1) * negative.sum(1).square()
        return self.config.weight * (sums / divisors.clamp_min(1)).mean()

    def stages(self, head: Head) -> Sequence[Stage]:
        """Learn the margins at first and then fix them, since their gradient only shrinks them."""
        share = self.config.share
        stages = []
        for stage in head.stages():
            if not stage.trains_backbone:
                stages.append(stage)
                continue
            first = replace(self.joined_to(stage), share=stage.share * share, keep="last")
            rest = stage.share - first.share
            second = replace(stage, share=rest, step=self.training_step, calls_prepare=False)
            stages += [first, second]
        return stages
