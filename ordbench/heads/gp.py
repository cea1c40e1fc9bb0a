"""Liu, Wang and Kong, "Probabilistic deep ordinal regression based on Gaussian processes"."""

from collections.abc import Sequence
from typing import Literal, Self

import torch
from pydantic import Field, model_validator
from torch import Tensor

from ordbench.heads import decoders, losses
from ordbench.heads.base import Parameters, Prediction, Stage, Update
from ordbench.heads.gaussian_process.deep_gp import DeepGP
from ordbench.heads.gaussian_process.likelihood import OrdinalLikelihood
from ordbench.heads.gaussian_process.softplus_bound import SoftplusBound
from ordbench.heads.gaussian_process.sparse_gp import GPOptions
from ordbench.heads.parts import links
from ordbench.heads.parts.thresholds import ThresholdForm, Thresholds, initial_thresholds
from ordbench.heads.softmax import Softmax

_DEGREES = {"piecewise_linear": 1, "piecewise_quadratic": 2}


class GaussianProcess(DeepGP):
    """One GP, which an ordinal likelihood cuts into ranks."""

    search_space = DeepGP.search_space | {
        "head.likelihood": {"choice": ["logistic", "gaussian"]},
        "head.variational_rate_factor": {"log": [1, 30]},
    }

    class Config(GPOptions):
        likelihood: Literal["logistic", "gaussian"] = "logistic"
        expectation: Literal["quadrature", "piecewise_linear", "piecewise_quadratic"] = "quadrature"
        nodes: int = Field(20, ge=2, le=200)
        pieces: int = Field(20, ge=3, le=100)
        thresholds: ThresholdForm = "softplus"
        first_threshold: Literal["learned", "fixed"] = "learned"
        """`fixed` follows the paper: b_0 stays at −1, and the gaps start at 1."""
        updates: Literal["joint", "alternating"] = "joint"
        training: Literal["joint", "separate"] = "joint"
        loss: losses.AnyLoss = "nll"
        decoder: decoders.ThresholdDecoderName = "interval"

        @model_validator(mode="after")
        def _the_bound_applies(self) -> Self:
            self.only_with("expectation", likelihood="logistic", loss="nll")
            self.only_with("pieces", expectation=tuple(_DEGREES))
            return self

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        # The stand-in is built first, so that its stage repeats the softmax trial of the same seed.
        separate = config.training == "separate"
        stand_in = Softmax(in_features, rank_counts, Softmax.Config()) if separate else None
        super().__init__(in_features, rank_counts, config, outputs=1)
        self.stand_in = stand_in

        link = links.Logit() if config.likelihood == "logistic" else links.Probit()
        if config.first_threshold == "learned":
            thresholds = Thresholds(initial_thresholds(rank_counts, link), config.thresholds)
        else:
            start = torch.arange(self.num_ranks - 1) - 1
            thresholds = Thresholds(start, config.thresholds, learn_first=False)
        self.likelihood = OrdinalLikelihood(link, thresholds, config.nodes)
        degree = _DEGREES.get(config.expectation)
        self.bound = SoftplusBound(config.pieces, degree) if degree else None

    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        if self.bound is None:
            return self.likelihood.expected_log_probs(mean, variance)
        return self.likelihood.bounded_log_probs(mean, variance, self.bound)

    def predict(self, features: Tensor) -> Prediction:
        mean, variance = self.latent(features)
        log_probs = self.likelihood.predictive_log_probs(mean, variance)
        thresholds, _ = self.likelihood.thresholds()
        rank = decoders.decode_latent(self.config.decoder, log_probs, mean, thresholds)
        return Prediction(rank, log_probs, score=mean, variance=variance)

    def credible_ranks(self, features: Tensor, level: float = 0.95) -> tuple[Tensor, Tensor]:
        """Return the (N,) lowest and highest ranks that the latent's credible interval touches."""
        low, high = self.predict(features).credible_interval(level)
        thresholds, _ = self.likelihood.thresholds()
        return decoders.interval(low, thresholds), decoders.interval(high, thresholds)

    def parameter_groups(self) -> Sequence[Parameters]:
        """Put the thresholds in the last group, where `stages` expects them."""
        sigma = Parameters([self.likelihood.log_sigma], decay=False)
        thresholds = Parameters(list(self.likelihood.thresholds.parameters()), decay=False)
        return [*super().parameter_groups(), sigma, thresholds]

    def stages(self) -> Sequence[Stage]:
        *network, thresholds = self.parameter_groups()
        joint = self.stand_in is None
        if self.config.updates == "alternating":  # The paper's Algorithm 1.
            fit = Stage([Update(network, backbone=joint), Update([thresholds], backbone=False)])
        else:
            fit = Stage([Update([*network, thresholds], backbone=joint)])
        return (fit,) if self.stand_in is None else (Stage.pretraining(self.stand_in), fit)

    def learned(self) -> dict[str, Tensor]:
        thresholds, _ = self.likelihood.thresholds()
        return {"thresholds": thresholds, "sigma": self.likelihood.log_sigma.exp()}
