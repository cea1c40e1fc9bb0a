"""The baseline that treats ranks as unordered classes."""

from collections.abc import Sequence

from torch import Tensor, nn

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction


class Softmax(Head):
    """One linear logit per rank gives p = softmax(Wx + b)."""

    class Config(options.LossOptions):
        loss: losses.AnyLoss = "nll"
        decoder: decoders.DecoderName = "mode"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks)
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        return self.criterion(self.logits(features).log_softmax(1), ranks)

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.logits(features).log_softmax(1)
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)
