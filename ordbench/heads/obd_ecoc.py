"""Barbero-Gómez, Gutiérrez and Hervás-Martínez, "Error-correcting output codes in the framework of
deep ordinal classification" (Neural Processing Letters, 2023)."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads import options
from ordbench.heads.base import Head, Prediction
from ordbench.heads.parts import binary, links
from ordbench.heads.parts.thresholds import initial_thresholds


class ObdEcoc(Head):
    """K − 1 sigmoids o_k. Loss = Σ_k (o_k − [y > k])², and the nearest such code is the rank."""

    class Config(options.Pairing):
        loss: Literal["squared_distance"] = "squared_distance"
        decoder: Literal["nearest_code"] = "nearest_code"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks - 1)
        self.logits.bias.data.copy_(-initial_thresholds(rank_counts, links.Logit()))

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        outputs = self.logits(features).sigmoid()
        code = binary.exceeds(ranks, self.num_ranks - 1).to(outputs.dtype)
        return self.class_weighted((outputs - code).square().sum(1), ranks).mean()

    def predict(self, features: Tensor) -> Prediction:
        outputs = self.logits(features).sigmoid()
        # Going from code k to code k + 1 changes the squared distance by 1 − 2 o_k.
        rank = F.pad((1 - 2 * outputs).cumsum(1), (1, 0)).argmin(1)
        return Prediction(rank, score=outputs.sum(1))
