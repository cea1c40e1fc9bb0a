"""Cao, Mirjalili and Raschka, "Rank consistent ordinal regression for neural networks with
application to age estimation" (Pattern Recognition Letters, 2020)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ordbench.heads import decoders, losses, options
from ordbench.heads.base import Head, Prediction
from ordbench.heads.parts import binary, links
from ordbench.heads.parts.thresholds import Thresholds, initial_thresholds


class CORAL(Head):
    """P(y > k) = s(f − b_k) for one linear f, trained by the summed cross-entropy.

    The paper's biases are the −b_k. They are in order only at the optimum; here they always are.
    """

    class Config(options.LossOptions):
        loss: binary.BinaryLoss = "bce"
        decoder: decoders.ThresholdDecoderName = "interval"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.link = links.Logit()
        self.score = nn.Linear(in_features, 1, bias=False)
        self.thresholds = Thresholds(initial_thresholds(rank_counts, self.link))
        self.criterion = losses.Loss(config, self.num_ranks, rank_counts)

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        if self.config.loss == "bce":
            logits = self.score(features) - self.thresholds()[0]
            return binary.summed_bce(logits, ranks, self.criterion.class_weights)
        return self.criterion(self.predict(features).log_probs, ranks)

    def predict(self, features: Tensor) -> Prediction:
        score = self.score(features).squeeze(1)
        thresholds, gaps = self.thresholds()
        log_probs = self.link.log_probs(score, thresholds, gaps)
        rank = decoders.decode_latent(self.config.decoder, log_probs, score, thresholds)
        return Prediction(rank, log_probs, score)

    def learned(self) -> dict[str, Tensor]:
        return {"thresholds": self.thresholds()[0]}
