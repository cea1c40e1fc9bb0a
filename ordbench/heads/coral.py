"""Cao, Mirjalili and Raschka, "Rank consistent ordinal regression for neural networks with
application to age estimation" (Pattern Recognition Letters, 2020)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ordbench.heads.base import Head, Prediction
from ordbench.heads.binary import BinaryLossName, summed_bce
from ordbench.heads.decoders import ThresholdDecoderName, decode_latent
from ordbench.heads.links import Logit
from ordbench.heads.losses import Loss
from ordbench.heads.options import LossOptions
from ordbench.heads.thresholds import Thresholds, at_shares


class CORAL(Head):
    """P(y > k) = s(f − b_k) for one linear f, trained by the summed cross-entropy.

    The paper's biases are the −b_k. They are in order at the optimum; here they always are.
    """

    class Config(LossOptions):
        loss: BinaryLossName = "bce"
        decoder: ThresholdDecoderName = "interval"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.config = config
        self.link = Logit()
        self.score = nn.Linear(in_features, 1, bias=False)
        self.thresholds = Thresholds(at_shares(rank_counts, self.link))
        self.criterion = Loss(config, self.num_ranks)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        if self.config.loss == "bce":
            return summed_bce(self.score(features) - self.thresholds()[0], ranks)
        return self.criterion(self.predict(features).log_probs, ranks)

    def predict(self, features: Tensor) -> Prediction:
        score, (thresholds, gaps) = self.score(features).squeeze(1), self.thresholds()
        log_probs = self.link.log_probs(score, thresholds, gaps)
        rank = decode_latent(self.config.decoder, log_probs, score, thresholds)
        return Prediction(rank, log_probs, score)

    def learned(self) -> dict[str, Tensor]:
        return {"thresholds": self.thresholds()[0]}
