"""Beckham and Pal, "Unimodal probability distributions for deep ordinal classification"
(ICML 2017)."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from ordbench.heads.base import Head, Prediction, full_precision
from ordbench.heads.decoders import DECODERS, DecoderName
from ordbench.heads.losses import LOSSES, LossName
from ordbench.heads.numerics import log_softplus, softplus


def binomial(z: Tensor, num_ranks: int) -> Tensor:
    """(N, 1) to (N, K): log C(K−1, k) + k log s(z) + (K−1−k) log s(−z)."""
    n = num_ranks - 1
    k = torch.arange(num_ranks, device=z.device)
    log_choose = z.new_tensor([math.log(math.comb(n, i)) for i in range(num_ranks)])
    return log_choose - k * softplus(-z) - (n - k) * softplus(z)


def poisson(z: Tensor, num_ranks: int) -> Tensor:
    """(N, 1) to (N, K): c log λ − log c!, with λ = softplus(z) and c = k + 1.

    The mass function's −λ is left out: the softmax cancels it, and a large λ would swamp the rest.
    """
    c = torch.arange(1, num_ranks + 1, device=z.device, dtype=z.dtype)
    return c * log_softplus(z) - torch.lgamma(c + 1)


class Unimodal(Head):
    """log p = logsoftmax(h(z) / τ), where h is a log mass function of one scalar z."""

    class Config(Head.Config):
        distribution: Literal["binomial", "poisson"] = "binomial"
        tau: PositiveFloat = 1.0
        learn_tau: bool = True
        loss: LossName = "nll"
        decoder: DecoderName = "mode"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.config = config
        self.log_mass = {"binomial": binomial, "poisson": poisson}[config.distribution]
        self.score = nn.Linear(in_features, 1)
        self.log_tau = nn.Parameter(torch.tensor(math.log(config.tau)), config.learn_tau)

    def log_probs(self, z: Tensor) -> Tensor:
        """(N, 1) to (N, K)"""
        return (self.log_mass(z, self.num_ranks) / self.log_tau.exp()).log_softmax(1)

    @full_precision
    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        return LOSSES[self.config.loss](self.log_probs(self.score(features)), ranks)

    @full_precision
    def predict(self, features: Tensor) -> Prediction:
        z = self.score(features)
        log_probs = self.log_probs(z)
        return Prediction(DECODERS[self.config.decoder](log_probs), log_probs, score=z.squeeze(1))
