"""Liu, Kong and Goh, "A constrained deep neural network for ordinal regression" (CVPR 2018)."""

from collections.abc import Sequence
from typing import Literal

from pydantic import NonNegativeFloat
from torch import Tensor, nn

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction, Stage, Update

Reduction = Literal["mean", "sum"]


def pairwise_hinge(scores: Tensor, ranks: Tensor, reduction: Reduction) -> Tensor:
    """Reduce max(0, 1 + r_i − r_j) over the pairs with y_j = y_i + 1. No pairs give 0."""
    pairs = ranks[None, :] == ranks[:, None] + 1
    total = ((1 + scores[:, None] - scores[None, :]).relu() * pairs).sum()
    return total if reduction == "sum" else total / pairs.sum().clamp_min(1)


class CNNPOR(Head):
    """K logits and a score r. Loss = cross-entropy + C · hinge on r between adjacent ranks."""

    search_space = Head.search_space | {"head.hinge_weight": {"log": [0.01, 10]}}

    class Config(options.LossOptions):
        hinge_weight: NonNegativeFloat = 1.0
        reduction: Reduction = "mean"
        loss: losses.AnyLoss = "nll"
        decoder: decoders.DecoderName = "mode"

        def smallest_batch(self) -> int:
            return max(2, super().smallest_batch())

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks)
        self.score = nn.Linear(in_features, 1, bias=False)  # A bias cancels in every pair.
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        nominal = self.criterion(self.logits(features).log_softmax(1), ranks)
        hinge = pairwise_hinge(self.score(features).squeeze(1), ranks, self.config.reduction)
        return nominal + self.config.hinge_weight * hinge

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.logits(features).log_softmax(1)
        rank = decoders.DECODERS[self.config.decoder](log_probs)
        return Prediction(rank, log_probs, score=self.score(features).squeeze(1))

    def stages(self) -> Sequence[Stage]:
        return (Stage([Update(self.parameter_groups())], batches="every_rank"),)
