"""Beckham and Pal, "Unimodal probability distributions for deep ordinal classification"
(ICML 2017)."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import PositiveFloat, model_validator
from torch import Tensor, nn

from ordbench.heads import decoders, losses, numerics, options
from ordbench.heads.base import Head, Prediction


def binomial(z: Tensor, num_ranks: int) -> Tensor:
    """Turn (N, 1) z into the (N, K) values log C(K−1, k) + k log s(z) + (K−1−k) log s(−z)."""
    n = num_ranks - 1
    k = torch.arange(num_ranks, device=z.device, dtype=z.dtype)
    log_factorials = torch.lgamma(k.double() + 1)
    log_choose = (log_factorials[n] - log_factorials - log_factorials.flip(0)).to(z.dtype)
    return log_choose - k * numerics.softplus(-z) - (n - k) * numerics.softplus(z)


def poisson(z: Tensor, num_ranks: int, first_count: int) -> Tensor:
    """Turn (N, 1) z into (N, K) values c log λ − log c!, for λ = softplus(z), c = k + first_count.

    The mass function's −λ is left out: the softmax cancels it, and a large λ would swamp the rest.
    """
    c = first_count + torch.arange(num_ranks, device=z.device, dtype=z.dtype)
    return c * numerics.log_softplus(z) - torch.lgamma(c + 1)


class Unimodal(Head):
    """log p = logsoftmax(h(z) / τ), where h is a log mass function of one scalar z."""

    search_space = Head.search_space | {"head.distribution": {"choice": ["binomial", "poisson"]}}

    class Config(options.LossOptions):
        distribution: Literal["binomial", "poisson"] = "binomial"
        first_count: Literal[1, 0] = 1
        tau: PositiveFloat = 1.0
        learn_tau: bool = True
        loss: losses.AnyLoss = "nll"
        decoder: decoders.DecoderName = "mode"

        @model_validator(mode="after")
        def _first_count_applies(self) -> Self:
            self.only_with("first_count", distribution="poisson")
            return self

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.score = nn.Linear(in_features, 1)
        self.log_tau = nn.Parameter(torch.tensor(math.log(config.tau)), config.learn_tau)
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def log_probs(self, z: Tensor) -> Tensor:
        """Turn (N, 1) scalars into (N, K) log-probabilities."""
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
        rank = decoders.DECODERS[self.config.decoder](log_probs)
        return Prediction(rank, log_probs, score=z.squeeze(1))

    def learned(self) -> dict[str, Tensor]:
        return {"tau": self.log_tau.exp()}
