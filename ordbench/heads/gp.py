"""Liu, Wang and Kong, "Probabilistic deep ordinal regression based on Gaussian processes"."""

from collections.abc import Sequence

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from ordbench.heads.base import Head, Parameters, Prediction, full_precision
from ordbench.heads.decoders import ThresholdDecoderName, decode_latent
from ordbench.heads.gp_likelihood import LikelihoodName, OrdinalLikelihood
from ordbench.heads.losses import LOSSES, LossName, nll
from ordbench.heads.sparse_gp import SparseGP


class GaussianProcess(Head):
    """A linear projection feeds a sparse GP f, which an ordinal likelihood cuts into ranks.

    Loss = −mean E_q[log p(y | f)] + KL(q(u) ‖ p(u)) / N_train, the negative ELBO per image.
    A loss other than `nll` replaces the first term, and is taken on the predictive probabilities.
    """

    prepared: Tensor

    class Config(Head.Config):
        likelihood: LikelihoodName = "logistic"
        width: PositiveInt = 100
        inducing_points: PositiveInt = 150
        nodes: int = Field(20, ge=2, le=200)
        linear_mean: bool = True
        variational_rate_factor: PositiveFloat = 10.0
        loss: LossName = "nll"
        decoder: ThresholdDecoderName = "interval"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config)
        self.config = config
        self.prepare_images = config.inducing_points
        self.projection = nn.Linear(in_features, config.width)
        self.gp = SparseGP(config.width, config.inducing_points, config.linear_mean)
        self.likelihood = OrdinalLikelihood(rank_counts, config.likelihood, config.nodes)
        self.register_buffer("prepared", torch.tensor(False))

    @full_precision
    def prepare(self, features: Tensor) -> None:
        self.gp.place(self.projection(features).detach())
        self.prepared.fill_(True)

    @full_precision
    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        if self.training and not self.prepared:  # In a loop that calls no hooks.
            self.prepare(features)
        mean, variance = self.gp.marginals(self.projection(features))
        if self.config.loss == "nll":
            fit = nll(self.likelihood.expected_log_probs(mean, variance), ranks)
        else:
            log_probs = self.likelihood.predictive_log_probs(mean, variance)
            fit = LOSSES[self.config.loss](log_probs, ranks)
        return fit + self.gp.kl() / sum(self.rank_counts)

    @full_precision
    def predict(self, features: Tensor) -> Prediction:
        mean, variance = self.gp.marginals(self.projection(features))
        log_probs = self.likelihood.predictive_log_probs(mean, variance)
        thresholds, _ = self.likelihood.thresholds()
        rank = decode_latent(self.config.decoder, log_probs, mean, thresholds)
        return Prediction(rank, log_probs, score=mean, variance=variance)

    def parameter_groups(self) -> Sequence[Parameters]:
        """The KL term regularises the GP, so only the projection's weights decay."""
        posterior = self.gp.posterior_parameters()
        grouped = {*posterior, self.projection.weight}
        return (
            Parameters([self.projection.weight]),
            Parameters(posterior, self.config.variational_rate_factor, decay=False),
            Parameters([p for p in self.parameters() if p not in grouped], decay=False),
        )
