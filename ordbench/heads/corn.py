"""Shi, Cao and Raschka, "Deep neural networks for rank-consistent ordinal regression based on
conditional probabilities" (Pattern Analysis and Applications, 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction
from ordbench.heads.parts import binary


def conditional_bce(logits: Tensor, ranks: Tensor, weights: Tensor | None = None) -> Tensor:
    """Average BCE(z_k, [y > k]) over the pairs of an image and a question with y ≥ k.

    `weights` are the (K,) class weights, if any are used.
    """
    asked = binary.exceeds(ranks + 1, logits.shape[1])
    counted = asked if weights is None else asked * weights[ranks, None]
    return (binary.cross_entropies(logits, ranks) * counted).sum() / asked.sum()


def chained_log_probs(logits: Tensor) -> Tensor:
    """Turn (N, K−1) logits into the (N, K) logs of p_k = (1 − s(z_k)) Π_(j<k) s(z_j)."""
    return F.pad(F.logsigmoid(logits).cumsum(1), (1, 0)) + F.pad(F.logsigmoid(-logits), (0, 1))


class CORN(Head):
    """K − 1 logits with s(z_k) = P(y > k | y ≥ k). The paper predicts the median."""

    class Config(options.LossOptions):
        loss: binary.BinaryLoss = "bce"
        decoder: decoders.DecoderName = "median"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks - 1)
        counts = torch.tensor(self.rank_counts) + 0.5  # A rank may be empty.
        above = counts.sum() - counts.cumsum(0)
        self.logits.bias.data.copy_((above / counts)[:-1].log())  # Start at the frequencies.
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        logits = self.logits(features)
        if self.config.loss == "bce":
            return conditional_bce(logits, ranks, self.criterion.class_weights)
        return self.criterion(chained_log_probs(logits), ranks)

    def predict(self, features: Tensor) -> Prediction:
        log_probs = chained_log_probs(self.logits(features))
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)
