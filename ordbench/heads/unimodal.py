"""Beckham and Pal, "Unimodal probability distributions for deep ordinal classification"
(ICML 2017)."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import PositiveFloat, model_validator
from torch import Tensor, nn

from ordbench.heads.base import Head, Prediction
from ordbench.heads.decoders import DECODERS, DecoderName
from ordbench.heads.losses import Loss, LossName
from ordbench.heads.numerics import log_softplus, softplus
from ordbench.heads.options import LossOptions


def binomial(z: Tensor, num_ranks: int) -> Tensor:
    """(N, 1) to (N, K): log C(K−1, k) + k log s(z) + (K−1−k) log s(−z)."""
    n = num_ranks - 1
    k = torch.arange(num_ranks, device=z.device, dtype=z.dtype)
    log_factorials = torch.lgamma(k.double() + 1)
    log_choose = (log_factorials[n] - log_factorials - log_factorials.flip(0)).to(z.dtype)
    return log_choose - k * softplus(-z) - (n - k) * softplus(z)


def poisson(z: Tensor, num_ranks: int, first_count: int) -> Tensor:
    """(N, 1) to (N, K): c log λ − log c!, with λ = softplus(z) and c = k + first_count.

    The mass function's −λ is left out: the softmax cancels it, and a large λ would swamp the rest.
    """
    c = first_count + torch.arange(num_ranks, device=z.device, dtype=z.dtype)
    return c * log_softplus(z) - torch.lgamma(c + 1)


class Unimodal(Head):
    """log p = logsoftmax(h(z) / τ), where h is a log mass function of one scalar z."""

    search_space = Head.search_space | {"head.distribution": {"choice": ["binomial", "poisson"]}}

    class Config(LossOptions):
        distribution: Literal["binomial", "poisson"] = "binomial"
        first_count: Literal[1, 0] = 1
        tau: PositiveFloat = 1.0
        learn_tau: bool = True
        loss: LossName = "nll"
        decoder: DecoderName = "mode"

        @model_validator(mode="after")
        def _counts_are_poissons(self) -> Self:
            self.only_with("first_count", distribution="poisson")
            return self

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.config = config
        self.score = nn.Linear(in_features, 1)
        self.log_tau = nn.Parameter(torch.tensor(math.log(config.tau)), config.learn_tau)
        self.criterion = Loss(config, self.num_ranks)

    def log_probs(self, z: Tensor) -> Tensor:
        """(N, 1) to (N, K)"""
        if self.config.distribution == "binomial":
            log_mass = binomial(z, self.num_ranks)
        else:
            log_mass = poisson(z, self.num_ranks, self.config.first_count)
        return (log_mass / self.log_tau.exp()).log_softmax(1)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        return self.criterion(self.log_probs(self.score(features)), ranks)

    def predict(self, features: Tensor) -> Prediction:
        z = self.score(features)
        log_probs = self.log_probs(z)
        return Prediction(DECODERS[self.config.decoder](log_probs), log_probs, score=z.squeeze(1))

    def learned(self) -> dict[str, Tensor]:
        return {"tau": self.log_tau.exp()}
