"""Bradshaw, Matthews and Ghahramani's GP hybrid network, which Liu et al. call CNNm-GP."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from ordbench.heads import decoders, losses
from ordbench.heads.base import Prediction
from ordbench.heads.gaussian_process import quadrature
from ordbench.heads.gaussian_process.deep_gp import DeepGP
from ordbench.heads.gaussian_process.sparse_gp import GPOptions
from ordbench.heads.parts import links


class SoftmaxLikelihood(nn.Module):
    """p(k | f) = softmax(f)_k. The methods take f's (N, K) mean and variance and return (N, K)."""

    def __init__(self, num_ranks: int) -> None:
        super().__init__()
        self.rule = quadrature.Sobol(128, num_ranks)

    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Compute E log p(k | f) = E f_k − E log Σ_j exp f_j."""
        return mean - self.rule.mean(self._at_nodes(mean, variance).logsumexp(0))[:, None]

    def predictive_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        return self.rule.log_mean_exp(self._at_nodes(mean, variance).log_softmax(0).movedim(0, 2))

    def _at_nodes(self, mean: Tensor, variance: Tensor) -> Tensor:
        """Return f as (K, nodes, N), since work along a short last axis is not vectorised."""
        mean, sd = (values.T.contiguous()[:, None] for values in (mean, variance.sqrt()))
        return mean + sd * self.rule.nodes.T.contiguous()[..., None]


class RobustMaxLikelihood(nn.Module):
    """p(k | f) = 1 − ε if f_k is the largest latent, and otherwise ε / (K − 1)."""

    EPSILON = 1e-3

    def __init__(self, num_ranks: int) -> None:
        super().__init__()
        self.rule = quadrature.GaussHermite(20)
        self.normal = links.Probit()
        self.hit = 1 - self.EPSILON
        self.miss = self.EPSILON / (num_ranks - 1)

    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        return math.log(self.miss) + self._largest(mean, variance) * math.log(self.hit / self.miss)

    def predictive_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        return (self.miss + self._largest(mean, variance) * (self.hit - self.miss)).log()

    def _largest(self, mean: Tensor, variance: Tensor) -> Tensor:
        """P(f_k is the largest) = E Π_(j≠k) Φ((f_k − m_j) / s_j), scaled to sum to one."""
        latents = self.rule.points(mean.flatten(), variance.flatten()).view(-1, *mean.shape, 1)
        below = self.normal.log_cdf((latents - mean[:, None]) / variance.sqrt()[:, None])
        diagonal = torch.eye(mean.shape[1], dtype=torch.bool, device=mean.device)
        return self.rule.log_mean_exp(below.masked_fill(diagonal, 0).sum(3)).softmax(1)


class MulticlassGP(DeepGP):
    """One GP per rank. It ignores the order of the ranks."""

    search_space = DeepGP.search_space | {"head.variational_rate_factor": {"log": [1, 30]}}

    class Config(GPOptions):
        likelihood: Literal["softmax", "robustmax"] = "softmax"
        loss: losses.AnyLoss = "nll"
        decoder: decoders.DecoderName = "mode"

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Config) -> None:
        super().__init__(in_features, rank_counts, config, outputs=len(rank_counts))
        kind = SoftmaxLikelihood if config.likelihood == "softmax" else RobustMaxLikelihood
        self.likelihood: SoftmaxLikelihood | RobustMaxLikelihood = kind(self.num_ranks)

    def expected_log_probs(self, mean: Tensor, variance: Tensor) -> Tensor:
        return self.likelihood.expected_log_probs(mean, variance)

    def predict(self, features: Tensor) -> Prediction:
        log_probs = self.likelihood.predictive_log_probs(*self.latent(features))
        return Prediction(decoders.DECODERS[self.config.decoder](log_probs), log_probs)
