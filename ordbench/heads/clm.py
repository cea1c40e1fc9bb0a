"""Vargas, Gutiérrez and Hervás-Martínez, "Cumulative link models for deep ordinal
classification"."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from ordbench.heads.base import Head, Prediction, full_precision
from ordbench.heads.decoders import ThresholdDecoderName, decode_latent
from ordbench.heads.links import LINKS
from ordbench.heads.losses import LOSSES, LossName
from ordbench.heads.thresholds import Thresholds


class CumulativeLink(Head):
    """P(y ≤ k | x) = F(b_k − f), with f = l(x) / τ for a linear l and a learned τ."""

    class Config(Head.Config):
        link: Literal["logit", "probit", "cloglog"] = "logit"
        loss: LossName = "nll"
        decoder: ThresholdDecoderName = "interval"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.config = config
        self.link = LINKS[config.link]
        self.projection = nn.Linear(in_features, 1, bias=False)  # The thresholds hold the offset.
        self.log_tau = nn.Parameter(torch.zeros(()))
        self.thresholds = Thresholds(rank_counts, self.link)

    def latent(self, features: Tensor) -> Tensor:
        """(N, D) to (N,)"""
        return self.projection(features).squeeze(1) / self.log_tau.exp()

    @full_precision
    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        log_probs = self.link.log_probs(self.latent(features), *self.thresholds())
        return LOSSES[self.config.loss](log_probs, ranks)

    @full_precision
    def predict(self, features: Tensor) -> Prediction:
        latent = self.latent(features)
        thresholds, gaps = self.thresholds()
        log_probs = self.link.log_probs(latent, thresholds, gaps)
        rank = decode_latent(self.config.decoder, log_probs, latent, thresholds)
        return Prediction(rank, log_probs, score=latent)
