"""A head that treats ranks as plain numbers."""

from collections.abc import Callable, Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from ordbench.heads.base import Head, Prediction
from ordbench.heads.decoders import interval
from ordbench.heads.options import Pairing
from ordbench.heads.probability import mean_and_variance

MOST_PLACES = 256
"""How many places between the validation scores a cut point may take."""


def fit_cut_points(scores: Tensor, start: Tensor, merit: Callable[[Tensor], float]) -> Tensor:
    """Move one cut at a time to the best place between its neighbours, until no move helps."""
    values = scores.unique()
    places = ((values[:-1] + values[1:]) / 2)[:: 1 + len(values) // MOST_PLACES]
    cuts = start
    best = merit(interval(scores, cuts))
    gained = True
    while gained:
        gained = False
        for k in range(len(cuts)):
            free = (places[:, None] >= cuts[:k]).all(1) & (places[:, None] <= cuts[k + 1 :]).all(1)
            for place in places[free]:
                moved = torch.cat([cuts[:k], place[None], cuts[k + 1 :]])
                if (value := merit(interval(scores, moved))) > best:
                    cuts = moved
                    best = value
                    gained = True
    return cuts


class Regression(Head):
    """One output f with the loss (f − y)², rounded or cut at points fitted on validation."""

    cuts: Tensor

    class Config(Pairing):
        loss: Literal["squared_error"] = "squared_error"
        decoder: Literal["round", "cut_points"] = "round"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.calibrates = config.decoder == "cut_points"
        self.score = nn.Linear(in_features, 1)
        mean_rank, _ = mean_and_variance(rank_counts)
        nn.init.constant_(self.score.bias, mean_rank)
        self.register_buffer("cuts", torch.arange(self.num_ranks - 1) + 0.5)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        return self.class_weighted((self.score(features).squeeze(1) - ranks).square(), ranks).mean()

    def predict(self, features: Tensor) -> Prediction:
        score = self.score(features).squeeze(1)
        return Prediction(interval(score, self.cuts), score=score)

    @torch.no_grad()
    def calibrate(self, features: Tensor, merit: Callable[[Tensor], float]) -> None:
        self.cuts.copy_(fit_cut_points(self.score(features).squeeze(1), self.cuts, merit))

    def learned(self) -> dict[str, Tensor]:
        return {"thresholds": self.cuts}
