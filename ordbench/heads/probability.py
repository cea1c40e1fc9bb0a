"""The base class of heads that are no more than a way to compute rank probabilities."""

from abc import abstractmethod
from collections.abc import Sequence

from torch import Tensor

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction


class ProbabilityHead(Head):
    """A head with every loss, soft label and decoder as options. Subclasses define `log_probs`."""

    class Config(options.LossOptions):
        loss: losses.AnyLoss = "nll"
        decoder: decoders.DecoderName = "mode"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    @abstractmethod
    def log_probs(self, features: Tensor) -> Tensor:
        """Turn (N, D) `features` into (N, K) log-probabilities."""

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        return self.criterion(self.log_probs(features), ranks)

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.log_probs(features)
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)


def mean_and_variance(rank_counts: Sequence[int]) -> tuple[float, float]:
    """Return the training ranks' mean and variance. The variance has 1/12 added, to be above 0."""
    images = sum(rank_counts)
    mean = sum(k * count for k, count in enumerate(rank_counts)) / images
    squares = sum((k - mean) ** 2 * count for k, count in enumerate(rank_counts))
    return mean, squares / images + 1 / 12
