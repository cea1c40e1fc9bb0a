"""The ordinal likelihood of a Gaussian latent, which GPyTorch lacks."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads import numerics
from ordbench.heads.gaussian_process import quadrature
from ordbench.heads.gaussian_process.softplus_bound import SoftplusBound
from ordbench.heads.parts import links
from ordbench.heads.parts.thresholds import Thresholds


class OrdinalLikelihood(nn.Module):
    """p(k | f) = F((b_k − f) / σ) − F((b_(k−1) − f) / σ), with b and σ learned.

    The methods take the (N,) mean and variance of f and return (N, K).
    """

    def __init__(self, link: links.Link, thresholds: Thresholds, nodes: int) -> None:
        super().__init__()
        self.link = link
        self.thresholds = thresholds
        self.log_sigma = nn.Parameter(torch.zeros(()))
        self.rule = quadrature.GaussHermite(nodes)

    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Compute E log p(k | f) by quadrature."""
        return self.rule.mean(self._at_nodes(mean, variance))

    def bounded_log_probs(self, mean: Tensor, variance: Tensor, bound: SoftplusBound) -> Tensor:
        """Bound E log p(k | f) from below for the logistic F, to within twice `bound.gap`.

        With z = (b − f) / σ and sp for softplus,
        log p = log(1 − e^(z_(k−1) − z_k)) − sp(−z_k) − sp(z_(k−1)).
        That is Liu et al.'s Eq. 11, whose log term is printed with the wrong sign.
        """
        thresholds, gaps = self.thresholds()
        sigma = self.log_sigma.exp()
        z = (thresholds - mean[:, None]) / sigma
        rising = bound.expectation(z, variance.sqrt()[:, None] / sigma)
        falling = rising - z  # softplus(−z) = softplus(z) − z
        terms = F.pad(falling, (0, 1)) + F.pad(rising, (1, 0))
        return F.pad(numerics.log1mexp(gaps / sigma), (1, 1)) - terms.to(mean.dtype)

    def predictive_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Compute log E p(k | f), in closed form for the Gaussian F."""
        if isinstance(self.link, links.Probit):
            return self._log_probs(mean, ((2 * self.log_sigma).exp() + variance).sqrt())
        return self.rule.log_mean_exp(self._at_nodes(mean, variance))

    def _at_nodes(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Return (nodes, N, K) log-probabilities."""
        return self._log_probs(self.rule.points(mean, variance), self.log_sigma.exp())

    def _log_probs(self, latent: Tensor, scale: Tensor) -> Tensor:
        thresholds, gaps = self.thresholds()
        per_rank = scale.unsqueeze(-1)
        return self.link.log_probs(latent / scale, thresholds / per_rank, gaps / per_rank)
