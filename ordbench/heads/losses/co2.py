"""Albuquerque, Cruz and Cardoso, "Ordinal losses for classification of cervical cancer risk" (PeerJ
Computer Science, 2021)."""

from pydantic import NonNegativeFloat
from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, cross_entropies, scale


class CO2(PerImageLoss):
    """−log p_y + λ Σ_k max(0, δ + e_k (p_(k+1) − p_k)), where e_k is −1 for k < y and else 1."""

    search_space = PerImageLoss.search_space | {"head.loss.hinge_weight": {"log": [0.001, 10]}}

    class Config(PerImageLoss.Config):
        hinge_weight: NonNegativeFloat = 0.01
        delta: NonNegativeFloat = 0.05

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        rises = log_probs.exp().diff()
        wrong_way = (-rises).where(scale(rises) < ranks[:, None], rises)
        nll = cross_entropies(log_probs, ranks)
        hinge = (self.config.delta + wrong_way).relu().sum(1)
        self.log(nll=nll, hinge=hinge)
        return nll + self.config.hinge_weight * hinge
