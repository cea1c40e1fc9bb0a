"""Standardises a frozen backbone's features, whose scales would otherwise set the head's pace."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn


class FeatureScaler(nn.Module):
    """Subtracts each feature's mean in the training split, and divides by its SD there."""

    mean: Tensor
    sd: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("sd", torch.ones(features))

    @torch.no_grad()
    def fit(self, batches: Iterable[Tensor]) -> None:
        """Take the moments of (N, D) batches. A constant feature is only centred."""
        images = 0
        total, squares = (torch.zeros_like(self.mean, dtype=torch.float64) for _ in range(2))
        for batch in batches:
            images += len(batch)
            total += batch.double().sum(0)
            squares += batch.double().square().sum(0)
        mean = total / images
        sd = (squares / images - mean.square()).clamp_min(0).sqrt()
        is_constant = sd <= 1e-6 * mean.abs()  # What varies less than that is float32's rounding.
        self.mean.copy_(mean)
        self.sd.copy_(sd.masked_fill(is_constant, 1))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean).div_(self.sd)
