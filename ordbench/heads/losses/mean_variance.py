"""Pan, Han, Shan and Chen, "Mean-variance loss for deep age estimation from a face" (CVPR 2018)."""

from pydantic import NonNegativeFloat
from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, cross_entropies, expected_ranks, scale


class MeanVariance(PerImageLoss):
    """−log p_y + λ₁ (m − y)² / 2 + λ₂ v, where m and v are the mean and variance of p."""

    search_space = PerImageLoss.search_space | {
        "head.loss.mean_weight": {"log": [0.02, 2]},
        "head.loss.variance_weight": {"log": [0.005, 0.5]},
    }

    class Config(PerImageLoss.Config):
        mean_weight: NonNegativeFloat = 0.2
        variance_weight: NonNegativeFloat = 0.05

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        expected = expected_ranks(log_probs)
        nll = cross_entropies(log_probs, ranks)
        mean = (expected - ranks).square() / 2
        variance = (log_probs.exp() * (scale(log_probs) - expected[:, None]).square()).sum(1)
        self.log(nll=nll, mean=mean, variance=variance)
        return nll + self.config.mean_weight * mean + self.config.variance_weight * variance
