"""Polat, Ergenc, Kani, Alahdab, Atug and Temizel, "Class distance weighted cross-entropy loss for
ulcerative colitis severity estimation" (MIUA 2022)."""

from pydantic import PositiveFloat
from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, distances, scale


class CDWCE(PerImageLoss):
    """−Σ_k d_k^α log(1 − p_k), with d_k = |k − y|."""

    search_space = PerImageLoss.search_space | {"head.loss.alpha": {"log": [0.5, 5]}}

    class Config(PerImageLoss.Config):
        alpha: PositiveFloat = 2.0

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        # Only the likeliest rank can have 1 − p round to 0, so it gets the sum of the others.
        is_top = scale(log_probs) == log_probs.argmax(1, keepdim=True)
        others = log_probs.masked_fill(is_top, -float("inf"))
        log_rest = others.logsumexp(1, keepdim=True).where(is_top, (-others.exp()).log1p())
        return -(distances(log_probs, ranks) ** self.config.alpha * log_rest).sum(1)
