"""Gao, Zhou, Wu and Geng, "Age estimation using expectation of label distribution learning"
(IJCAI 2018)."""

from pydantic import NonNegativeFloat
from torch import Tensor

from ordbench.heads.losses.base import expected_ranks
from ordbench.heads.losses.dldl import DLDL


class DLDLv2(DLDL):
    """DLDL + λ |m − y|, where m is the expected rank."""

    search_space = DLDL.search_space | {"head.loss.mean_weight": {"log": [0.1, 10]}}

    class Config(DLDL.Config):
        mean_weight: NonNegativeFloat = 1.0

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        distribution = super().per_image(log_probs, ranks)
        mean = (expected_ranks(log_probs) - ranks).abs()
        self.log(distribution=distribution, mean=mean)
        return distribution + self.config.mean_weight * mean
