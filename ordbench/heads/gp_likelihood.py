"""The ordinal likelihood of a Gaussian latent, which GPyTorch lacks."""

from collections.abc import Sequence
from typing import Literal

import torch
from scipy.special import roots_hermitenorm
from torch import Tensor, nn

from ordbench.heads.links import LINKS, Probit
from ordbench.heads.thresholds import Thresholds

LikelihoodName = Literal["logistic", "gaussian"]


class OrdinalLikelihood(nn.Module):
    """p(k | f) = F((b_k − f) / σ) − F((b_(k−1) − f) / σ), with b and σ learned.

    The methods take the (N,) mean and variance of f and return (N, K). Expectations over f use
    Gauss-Hermite quadrature.
    """

    nodes: Tensor
    log_weights: Tensor

    def __init__(self, rank_counts: Sequence[int], name: LikelihoodName, nodes: int) -> None:
        super().__init__()
        self.link = LINKS["logit" if name == "logistic" else "probit"]
        self.thresholds = Thresholds(rank_counts, self.link)
        self.log_sigma = nn.Parameter(torch.zeros(()))
        points, weights = map(torch.from_numpy, roots_hermitenorm(nodes))
        self.register_buffer("nodes", points.float(), persistent=False)
        self.register_buffer("log_weights", weights.log().log_softmax(0).float(), persistent=False)

    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        """E log p(k | f)"""
        return self.log_weights.exp() @ self._at_nodes(mean, variance)

    def predictive_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        """log E p(k | f), in closed form for the Gaussian likelihood."""
        if isinstance(self.link, Probit):
            return self._log_probs(mean, ((2 * self.log_sigma).exp() + variance).sqrt())
        return (self._at_nodes(mean, variance) + self.log_weights[:, None]).logsumexp(1)

    def _at_nodes(self, mean: Tensor, variance: Tensor) -> Tensor:
        """(N, nodes, K)"""
        latent = mean[:, None] + variance.sqrt()[:, None] * self.nodes
        return self._log_probs(latent, self.log_sigma.exp())

    def _log_probs(self, latent: Tensor, scale: Tensor) -> Tensor:
        thresholds, gaps = self.thresholds()
        per_rank = scale.unsqueeze(-1)
        return self.link.log_probs(latent / scale, thresholds / per_rank, gaps / per_rank)
