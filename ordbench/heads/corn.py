"""Shi, Cao and Raschka, "Deep neural networks for rank-consistent ordinal regression based on
conditional probabilities" (Pattern Analysis and Applications, 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads.base import Head, Prediction
from ordbench.heads.binary import BinaryLossName, cross_entropies, exceeds
from ordbench.heads.decoders import DECODERS, DecoderName
from ordbench.heads.losses import Loss
from ordbench.heads.options import LossOptions


def conditional_bce(logits: Tensor, ranks: Tensor) -> Tensor:
    """The mean of BCE(z_k, [y > k]) over the pairs of an image and a question with y ≥ k."""
    asked = exceeds(ranks + 1, logits.shape[1])
    return (cross_entropies(logits, ranks) * asked).sum() / asked.sum()


def chained_log_probs(logits: Tensor) -> Tensor:
    """(N, K−1) to (N, K): p_k = (1 − s(z_k)) Π_(j<k) s(z_j)"""
    return F.pad(F.logsigmoid(logits).cumsum(1), (1, 0)) + F.pad(F.logsigmoid(-logits), (0, 1))


class CORN(Head):
    """K − 1 logits with s(z_k) = P(y > k | y ≥ k). The paper's rank is the median."""

    class Config(LossOptions):
        loss: BinaryLossName = "bce"
        decoder: DecoderName = "median"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.config = config
        self.logits = nn.Linear(in_features, self.num_ranks - 1)
        counts = torch.tensor(self.rank_counts) + 0.5  # A rank may be empty.
        above = counts.sum() - counts.cumsum(0)
        self.logits.bias.data.copy_((above / counts)[:-1].log())  # Start at the rank shares.
        self.criterion = Loss(config, self.num_ranks)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        logits = self.logits(features)
        if self.config.loss == "bce":
            return conditional_bce(logits, ranks)
        return self.criterion(chained_log_probs(logits), ranks)

    def predict(self, features: Tensor) -> Prediction:
        log_probs = chained_log_probs(self.logits(features))
        return Prediction(DECODERS[self.config.decoder](log_probs), log_probs)
