"""Zhang et al., "mixup: beyond empirical risk minimization" (2018), with the choice of partners of
Yao et al., "C-Mixup: improving generalization in regression" (2022)."""

import math
from typing import ClassVar, Literal, Self

import torch
from pydantic import PositiveFloat, model_validator
from torch import Tensor
from torch.distributions import Beta

from ordbench.heads.base import Batch, Head
from ordbench.heads.feature_methods.base import FeatureMethod
from ordbench.heads.feature_methods.geometry import identity_mask, rank_gaps
from ordbench.settings import Space


class Mixup(FeatureMethod):
    """Trains on w x_i + (1 − w) x_j, with the loss w L(y_i) + (1 − w) L(y_j).

    w is drawn from Beta(α, α), once per batch. With `partners: near`, image i draws its partner j
    in proportion to exp(−d_ij² / 2h²).
    """

    search_space: ClassVar[Space] = {
        "feature_method.alpha": {"log": [0.1, 4]},
        "feature_method.bandwidth": {"log": [0.5, 4]},
    }

    class Config(FeatureMethod.Config):
        alpha: PositiveFloat = 2.0
        partners: Literal["random", "near"] = "random"
        bandwidth: PositiveFloat = 1.0

        @model_validator(mode="after")
        def _bandwidth_applies(self) -> Self:
            self.only_with("bandwidth", partners="near")
            return self

    def partners(self, ranks: Tensor) -> Tensor:
        """Draw the (N,) row that each image is mixed with."""
        if self.config.partners == "random":
            return torch.rand(len(ranks), device=ranks.device).argsort()
        logits = -(rank_gaps(ranks) / self.config.bandwidth).square() / 2
        # With Gumbel noise added, the largest logit is a draw from their softmax.
        noisy = logits - torch.empty_like(logits).exponential_().log()
        return noisy.masked_fill(identity_mask(ranks), -math.inf).argmax(1)

    def training_step(self, head: Head, batch: Batch) -> Tensor:
        alpha = batch.inputs.new_full((), self.config.alpha)
        w = Beta(alpha, alpha, validate_args=False).sample()
        other = self.partners(batch.ranks)
        features = batch.embed(w * batch.inputs + (1 - w) * batch.inputs[other])
        own, partners = head.loss(features, batch.ranks), head.loss(features, batch.ranks[other])
        return w * own + (1 - w) * partners
