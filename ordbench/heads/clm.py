"""Vargas, Gutiérrez and Hervás-Martínez, "Cumulative link models for deep ordinal
classification"."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction
from ordbench.heads.parts import links
from ordbench.heads.parts.thresholds import ThresholdForm, Thresholds, initial_thresholds


class CumulativeLink(Head):
    """P(y ≤ k | x) = F(b_k − f), with f = l(x) / τ for a linear l and a learned τ."""

    search_space = Head.search_space | {"head.link": {"choice": ["logit", "probit", "cloglog"]}}

    class Config(options.LossOptions):
        link: links.LinkName = "logit"
        thresholds: ThresholdForm = "softplus"
        learn_tau: bool = True
        tau_range: Literal["free", "bounded"] = "free"
        """`bounded` follows the authors' code: τ starts in U(1, 10) and is clipped to [1, 1000]."""
        batch_norm: bool = False
        """Whether to normalise l(x), as the authors' code does."""
        loss: losses.AnyLoss = "nll"
        decoder: decoders.ThresholdDecoderName = "interval"

        def smallest_batch(self) -> int:
            return max(2 if self.batch_norm else 1, super().smallest_batch())

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.link = links.LINKS[config.link]()
        self.projection = nn.Linear(in_features, 1, bias=False)  # The thresholds hold the offset.
        self.norm = _LatentNorm(1) if config.batch_norm else None
        start = 1 + 9 * torch.rand(()) if config.tau_range == "bounded" else torch.ones(())
        self.log_tau = nn.Parameter(start.log(), config.learn_tau)
        self.thresholds = Thresholds(initial_thresholds(rank_counts, self.link), config.thresholds)
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def latent(self, features: Tensor) -> Tensor:
        """Return the (N,) latent f for (N, D) features."""
        linear = self.projection(features)
        return (linear if self.norm is None else self.norm(linear)).squeeze(1) / self._tau()

    def _tau(self) -> Tensor:
        tau = self.log_tau.exp()
        return tau.clamp(1, 1000) if self.config.tau_range == "bounded" else tau

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        latent = self.latent(features)
        thresholds, gaps = self.thresholds()
        if self.config.loss == "qwk" and self.criterion.class_weights is None:
            return losses.qwk_of_tails(self.link.survival(thresholds - latent[:, None]), ranks)
        return self.criterion(self.link.log_probs(latent, thresholds, gaps), ranks)

    def predict(self, features: Tensor) -> Prediction:
        latent = self.latent(features)
        thresholds, gaps = self.thresholds()
        log_probs = self.link.log_probs(latent, thresholds, gaps)
        rank = decoders.decode_latent(self.config.decoder, log_probs, latent, thresholds)
        return Prediction(rank, log_probs, score=latent)

    def learned(self) -> dict[str, Tensor]:
        return {"thresholds": self.thresholds()[0], "tau": self._tau()} | self.link.learned()


class _LatentNorm(nn.BatchNorm1d):
    """Uses the running statistics for a batch of one image, such as the last of an epoch."""

    def forward(self, input: Tensor) -> Tensor:
        if len(input) > 1:
            return super().forward(input)
        return F.batch_norm(input, self.running_mean, self.running_var, self.weight, self.bias)
