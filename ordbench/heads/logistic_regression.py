"""Multinomial logistic regression, solved to convergence: the reference for linear heads."""

from collections.abc import Sequence
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction, Space, Stage
from ordbench.heads.softmax import Softmax

MOST_STEPS = 5000
LARGEST_GRADIENT = 1e-5
"""L-BFGS stops once no part of the gradient is larger."""


class LogisticRegression(Head):
    """Loss = mean −log softmax(Wx + b)_y + λ ‖W‖² / 2, minimised over all training images at once.

    That is convex, so no seed, learning rate or epoch changes the result. A backbone that
    trains does so first, under a softmax.
    """

    search_space: ClassVar[Space] = {"head.penalty": {"log": [1e-3, 3]}}
    solves = True

    class Config(options.LossOptions):
        penalty: PositiveFloat = 0.03
        loss: losses.AnyLoss = "nll"
        decoder: decoders.DecoderName = "mode"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.stand_in = Softmax(in_features, rank_counts, Softmax.Config())
        self.logits = nn.Linear(in_features, self.num_ranks)
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        penalty = self.config.penalty / 2 * self.logits.weight.square().sum()
        return self.criterion(self.logits(features).log_softmax(1), ranks) + penalty

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.logits(features).log_softmax(1)
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)

    def stages(self) -> Sequence[Stage]:
        return (Stage.pretraining(self.stand_in),)

    def solve(self, features: Tensor, ranks: Tensor) -> None:
        self.double()  # In float32, rounding would stop the line search short of the minimum.
        features = features.double()
        tensors = [nn.init.zeros_(tensor) for tensor in self.logits.parameters()]
        optimiser = torch.optim.LBFGS(
            tensors,
            max_iter=MOST_STEPS,
            tolerance_grad=LARGEST_GRADIENT,
            tolerance_change=0,
            history_size=20,
            line_search_fn="strong_wolfe",
        )

        def loss_with_gradient() -> Tensor:
            self.zero_grad()
            loss = self.loss(features, ranks)
            loss.backward()
            return loss

        optimiser.step(loss_with_gradient)
        self.float()
