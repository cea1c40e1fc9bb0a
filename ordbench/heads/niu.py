"""Niu, Zhou, Wang, Gao and Hua, "Ordinal regression with multiple output CNN for age estimation"
(CVPR 2016)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction
from ordbench.heads.parts import binary, links
from ordbench.heads.parts.thresholds import initial_thresholds

MIN_GAP = 1e-7
"""The least gap between sorted logits, so that a tie still gives a finite log-probability."""


class Niu(Head):
    """K − 1 independent logits z_k for P(y > k), trained by their summed cross-entropy.

    They need not fall with k, so they are sorted before they become rank probabilities. That keeps
    the paper's rank, the number of positive logits, as the median.
    """

    class Config(options.LossOptions):
        loss: binary.BinaryLoss = "bce"
        decoder: decoders.DecoderName = "median"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.link = links.Logit()
        self.logits = nn.Linear(in_features, self.num_ranks - 1)
        self.logits.bias.data.copy_(-initial_thresholds(rank_counts, self.link))
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def log_probs(self, logits: Tensor) -> Tensor:
        """Turn (N, K−1) logits into (N, K) log-probabilities."""
        rising = (-logits).sort(1).values
        gaps = rising.diff().clamp_min(MIN_GAP)
        return self.link.log_probs(logits.new_zeros(len(logits)), rising, gaps)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        logits = self.logits(features)
        if self.config.loss == "bce":
            return binary.summed_bce(logits, ranks, self.criterion.class_weights)
        return self.criterion(self.log_probs(logits), ranks)

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.log_probs(self.logits(features))
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)
