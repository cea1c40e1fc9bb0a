"""The base class of the two GP heads."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ordbench.heads.base import Head, Parameters
from ordbench.heads.gaussian_process.sparse_gp import GPOptions, SparseGP
from ordbench.heads.losses import Loss


class DeepGP(Head):
    """A linear projection feeds sparse GPs f. A subclass adds the likelihood p(y | f).

    Loss = −mean E_q[log p(y | f)] + KL(q(u) ‖ p(u)) / N_train, the negative ELBO per image.
    A loss other than `nll` replaces the first term, and is taken on the predictive probabilities.
    """

    prepared: Tensor
    _knows_prepared = False
    """A copy of `prepared`. Reading that in every step would make the host wait for the GPU."""

    def __init__(
        self, in_features: int, rank_counts: Sequence[int], config: GPOptions, outputs: int
    ) -> None:
        super().__init__(in_features, rank_counts, config)
        self.prepare_images = config.inducing_points
        self.projection = nn.Linear(in_features, config.width)
        self.gp = SparseGP(config, outputs)
        self.criterion = Loss(config, self.num_ranks, rank_counts)
        self.register_buffer("prepared", torch.tensor(False))

    def latent(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean and variance of f, each (N,) for one GP and (N, outputs) for more."""
        mean, variance = self.gp.marginals(self.projection(features))
        return mean.squeeze(1), variance.squeeze(1)

    @abstractmethod
    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Return the (N, K) values of E log p(k | f), or a lower bound on them."""

    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        if self.training and not self._knows_prepared:
            if not self.prepared:  # In a loop that calls no hooks.
                self.prepare(features)
            self._knows_prepared = True
        if self.config.loss == "nll":
            fit = self.criterion(self.expected_log_probs(*self.latent(features)), ranks)
        else:
            fit = self.criterion(self.predict(features).log_probs, ranks)
        return fit + self.gp.kl() / sum(self.rank_counts)

    def prepare(self, features: Tensor) -> None:
        self.gp.place(self.projection(features).detach())
        self.prepared.fill_(True)

    def parameter_groups(self) -> Sequence[Parameters]:
        plain = (*Parameters.by_shape(self.projection), *Parameters.by_shape(self.criterion))
        return [*plain, *self.gp.parameter_groups()]

    def _load_from_state_dict(self, *arguments: Any, **options: Any) -> None:
        """Read `prepared` now, since the next step may be recorded as a CUDA graph."""
        super()._load_from_state_dict(*arguments, **options)
        self._knows_prepared = bool(self.prepared)
