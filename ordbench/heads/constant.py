"""A baseline that shows what can be scored without looking at the image."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from torch import Tensor

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction, Space, Stage


class Constant(Head):
    """Predicts the training set's rank frequencies for every image."""

    log_shares: Tensor

    search_space: ClassVar[Space] = {}

    class Config(options.LossOptions):
        loss: losses.AnyLoss = "nll"
        """Nothing is trained, so it changes nothing. One loss may thus stand for a whole sweep."""
        decoder: decoders.DecoderName = "mode"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        # An empty rank gets a tiny count, so that its log-probability is finite.
        counts = torch.tensor(self.rank_counts, dtype=torch.float64).clamp_min(1e-6)
        self.register_buffer("log_shares", (counts / counts.sum()).log().float())
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        # The zero term lets any training loop call backward() on this loss.
        return self.criterion(self.predict(features).log_probs, ranks) + (0 * features).sum()

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.log_shares.repeat(len(features), 1)
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)

    def stages(self) -> Sequence[Stage]:
        return ()
