"""Zha et al., "Rank-N-Contrast: learning continuous representations for regression" (2023)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from ordbench.heads.base import Batch, Head, Stage, Update
from ordbench.heads.feature_methods.base import FeatureLoss
from ordbench.heads.feature_methods.geometry import distances, identity_mask, rank_gaps
from ordbench.settings import Space


class RankNContrast(FeatureLoss):
    """Trains the features alone, and then the head on the fixed features.

    With s_ij = −‖z_i − z_j‖ / τ, the loss is the mean over i ≠ j of log Σ_k exp s_ik − s_ij, where
    the sum is over k ≠ i with d_ik ≥ d_ij.
    """

    search_space: ClassVar[Space] = {
        "feature_method.temperature": {"log": [0.5, 8]},
        "feature_method.head_rate_factor": {"log": [1, 30]},
    }

    class Config(FeatureLoss.Config):
        temperature: PositiveFloat = 2.0
        views: int = Field(2, ge=1, le=16)
        share: float = Field(0.8, gt=0, lt=1)
        head_rate_factor: PositiveFloat = 10.0

        def smallest_batch(self) -> int:
            return 3

        def without_augmentation(self) -> Self:
            is_asked = "views" in self.model_fields_set
            return self if is_asked else self.model_copy(update={"views": 1})

    def forward(self, features: Tensor, ranks: Tensor) -> Tensor:
        similarities = -distances(features) / self.config.temperature
        # Each row is sorted from the farthest rank to the nearest, so that one running sum gives
        # every Σ_k. The image itself comes last, and is cut off.
        nearness, order = (-rank_gaps(ranks)).masked_fill(identity_mask(ranks), 1).sort(stable=True)
        nearness = nearness[:, :-1].contiguous()
        similarities = similarities.gather(1, order[:, :-1])
        last_as_far = torch.searchsorted(nearness, nearness, right=True) - 1
        losses = similarities.logcumsumexp(1).gather(1, last_as_far) - similarities
        return losses.sum() / max(losses.numel(), 1)

    def training_step(self, head: Head, batch: Batch) -> Tensor:
        return self(batch.embed(batch.inputs), batch.ranks)

    def stages(self, head: Head) -> Sequence[Stage]:
        """Take the place of any pretraining, and leave the head the rest of the epochs."""
        config = self.config
        fits = [
            replace(
                stage,
                updates=[replace(update, backbone=False) for update in stage.updates],
                share=stage.share * (1 - config.share),
                rate_factor=stage.rate_factor * config.head_rate_factor,
            )
            for stage in head.stages()
            if stage.stand_in is None
        ]
        contrast = Stage(
            [Update([])],
            views=config.views,
            share=config.share,
            is_scored=False,
            calls_prepare=False,
            step=self.training_step,
        )
        return [contrast, *fits]
