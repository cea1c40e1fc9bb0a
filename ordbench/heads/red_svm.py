"""Lin and Li, "Reduction from cost-sensitive ordinal ranking to weighted binary classification"
(Neural Computation, 2012), with a linear kernel."""

from collections.abc import Sequence
from typing import Literal

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from ordbench.heads import decoders, options
from ordbench.heads.base import Head, Parameters, Prediction, Stage, Update
from ordbench.heads.parts import binary, links
from ordbench.heads.parts.thresholds import Thresholds, initial_thresholds
from ordbench.heads.softmax import Softmax


class RedSVM(Head):
    """Loss = mean Σ_k max(0, 1 − (2[y > k] − 1)(w·x − θ_k)) + ‖w‖² / (2 C N_train).

    With `training: separate` it is fitted on a backbone that a softmax has trained, which is the
    RED-SVM@deep that Liu et al. compare with.
    """

    search_space = Head.search_space | {"head.cost": {"log": [0.01, 100]}}

    class Config(options.Pairing):
        cost: PositiveFloat = 1.0
        training: Literal["separate", "joint"] = "separate"
        loss: Literal["hinge"] = "hinge"
        decoder: Literal["interval"] = "interval"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.penalty = 1 / (2 * config.cost * sum(rank_counts))
        separate = config.training == "separate"
        self.stand_in = Softmax(in_features, rank_counts, Softmax.Config()) if separate else None
        self.score = nn.Linear(in_features, 1, bias=False)
        self.thresholds = Thresholds(initial_thresholds(rank_counts, links.Logit()))

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        margins = self.score(features) - self.thresholds()[0]
        signed = torch.where(binary.exceeds(ranks, self.num_ranks - 1), margins, -margins)
        hinges = self.class_weighted((1 - signed).relu().sum(1), ranks)
        return hinges.mean() + self.penalty * self.score.weight.square().sum()

    def predict(self, features: Tensor) -> Prediction:
        score = self.score(features).squeeze(1)
        return Prediction(decoders.interval(score, self.thresholds()[0]), score=score)

    def parameter_groups(self) -> Sequence[Parameters]:
        """Turn weight decay off, since the loss has its own penalty."""
        return [Parameters([self.score.weight, *self.thresholds.parameters()], decay=False)]

    def stages(self) -> Sequence[Stage]:
        fit = Stage([Update(self.parameter_groups(), backbone=self.stand_in is None)])
        return (fit,) if self.stand_in is None else (Stage.pretraining(self.stand_in), fit)

    def learned(self) -> dict[str, Tensor]:
        return {"thresholds": self.thresholds()[0]}
