"""Gao, Xing, Xie, Wu and Geng, "Deep label distribution learning with label ambiguity" (IEEE
Transactions on Image Processing, 2017)."""

from pydantic import PositiveFloat
from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, distances


class DLDL(PerImageLoss):
    """−Σ_k q_k log p_k, with q = softmax(−d² / 2σ²) and d_k = |k − y|."""

    search_space = PerImageLoss.search_space | {"head.loss.sigma": {"log": [0.5, 4]}}

    class Config(PerImageLoss.Config):
        sigma: PositiveFloat = 2.0
        """In ranks. The default is meant for ages in years, and is wide for a short scale."""

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        targets = (-0.5 * (distances(log_probs, ranks) / self.config.sigma).square()).softmax(1)
        return -(targets * log_probs).sum(1)
