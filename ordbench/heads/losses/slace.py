"""Nachmani, Genossar, Scharf, Shraga and Gal, "SLACE: a monotone and balance-sensitive loss
function for ordinal regression" (AAAI 2025)."""

from pydantic import PositiveFloat
from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, distances


class SLACE(PerImageLoss):
    """−Σ_k q_k log A_k, with q = softmax(−α d), d_k = |k − y| and A_k = Σ p_j over d_j ≤ d_k."""

    search_space = PerImageLoss.search_space | {"head.loss.alpha": {"log": [0.2, 5]}}

    class Config(PerImageLoss.Config):
        alpha: PositiveFloat = 1.0

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        d = distances(log_probs, ranks)
        is_further = d[:, None, :] > d[:, :, None]  # By image, k and j.
        log_sums = log_probs[:, None, :].masked_fill(is_further, -float("inf")).logsumexp(2)
        return -((-self.config.alpha * d).softmax(1) * log_sums).sum(1)
