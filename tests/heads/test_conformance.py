"""The suite catches the mistakes that it is there for."""

import random

import pytest
import torch

from ordbench.heads import Parameters, Prediction
from ordbench.heads.softmax import Softmax
from ordbench.testing import check_head


class LogOfSoftmax(Softmax):
    def loss(self, features, ranks):
        return self.criterion(self.logits(features).softmax(1).log(), ranks)


class Logits(Softmax):
    def predict(self, features):
        return Prediction(self.logits(features).argmax(1), self.logits(features))


class CountsFromOne(Softmax):
    def predict(self, features):
        return Prediction(super().predict(features).rank + 1)


class LogOfShares(Softmax):
    def loss(self, features, ranks):
        weights = 1 / torch.tensor(self.rank_counts)
        return torch.nn.functional.cross_entropy(self.logits(features), ranks, weights)


class MeanOfNoPairs(Softmax):
    def loss(self, features, ranks):
        return super().loss(features, ranks) + features[ranks > ranks.min()].mean()


class CentresItsBatch(Softmax):
    def predict(self, features):
        return super().predict(features - features.mean(0))


class HiddenState(Softmax):
    shift = 0

    def loss(self, features, ranks):
        self.shift = features[0].detach()
        return super().loss(features, ranks)

    def predict(self, features):
        return super().predict(features - self.shift)


class UsesPythonsRandom(Softmax):
    def loss(self, features, ranks):
        noise = torch.tensor([[random.gauss(0, 3) for _ in row] for row in features])
        return super().loss(features + noise, ranks)


class ForgetsItsBias(Softmax):
    def parameter_groups(self):
        return [Parameters([self.logits.weight])]


class Detaches(Softmax):
    def loss(self, features, ranks):
        return super().loss(features.detach(), ranks)


class ReversesTheRanks(Softmax):
    def loss(self, features, ranks):
        return super().loss(features, self.num_ranks - 1 - ranks)


class Crashes(Softmax):
    def predict(self, features):
        return features.rank


@pytest.mark.parametrize(
    ("head", "message"),
    [
        (LogOfSoftmax, "up to 1e4: the (loss is inf|gradient)"),
        (Logits, "probabilities sum to"),
        (CountsFromOne, "a rank is outside the scale"),
        (LogOfShares, r"without images: the loss is nan with rank counts \[0, 30, 30\]"),
        (MeanOfNoPairs, "batches of one rank: the loss is nan"),
        (CentresItsBatch, "depends on its batch"),
        (HiddenState, "Keep all state in parameters or buffers"),
        (UsesPythonsRandom, "two runs differ"),
        (ForgetsItsBias, "no stage updates logits.bias"),
        (Detaches, "no gradient reaches the features"),
        (ReversesTheRanks, "the MAE is still"),
        (Crashes, r"AttributeError: .*test_conformance.py, line \d+"),
    ],
)
def test_a_faulty_head_is_caught(head, message):
    with pytest.raises(AssertionError, match=message):
        check_head(head)
