"""Araújo et al., "DR|GRADUATE: uncertainty-aware deep learning-based diabetic retinopathy grading
in eye fundus images" (Medical Image Analysis, 2020)."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from ordbench.heads.base import Prediction
from ordbench.heads.numerics import inverse_softplus, softplus
from ordbench.heads.probability import ProbabilityHead, mean_and_variance

LEAST_SD = 1e-3
"""It keeps the log-probabilities finite where the softplus rounds to 0."""


class Gaussian(ProbabilityHead):
    """p = softmax(−(k − μ)² / 2σ²), with a linear μ and σ = softplus of a second linear output."""

    def __init__(
        self, in_features: int, rank_counts: Sequence[int], config: ProbabilityHead.Config
    ) -> None:
        super().__init__(in_features, rank_counts, config)
        self.mean = nn.Linear(in_features, 1)
        self.spread = nn.Linear(in_features, 1)
        mean, variance = mean_and_variance(rank_counts)
        nn.init.constant_(self.mean.bias, mean)
        self.spread.bias.data.copy_(inverse_softplus(torch.tensor(variance).sqrt()))

    def log_probs(self, features: Tensor) -> Tensor:
        scale = torch.arange(self.num_ranks, device=features.device)
        # Unscaled, Adam's first steps on wide features make σ so large that no gradient is left.
        spread = self.spread(features / features.shape[1] ** 0.5)
        sd = softplus(spread).clamp_min(LEAST_SD)
        return (-0.5 * ((scale - self.mean(features)) / sd).square()).log_softmax(1)

    def predict(self, features: Tensor) -> Prediction:
        return replace(super().predict(features), score=self.mean(features).squeeze(1))
