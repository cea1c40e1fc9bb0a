"""Yamasaki, "Unimodal likelihood models for ordinal data" (Transactions on Machine Learning
Research, 2022)."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads.numerics import capped_exp
from ordbench.heads.probability import ProbabilityHead, mean_and_variance

CAP = 15.0
"""Past it, exp z goes on as a line. A step of e¹⁵ already leaves the later ranks no probability."""


class OrdACL(ProbabilityHead):
    """log(p_k / p_(k+1)) = g_k, where g_0 = z_0 and g_k = g_(k−1) + exp z_k rise with k."""

    def __init__(
        self, in_features: int, rank_counts: Sequence[int], config: ProbabilityHead.Config
    ) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks - 1)
        # Start near a Gaussian with the training ranks' moments, whose g_k is (k + ½ − μ) / σ².
        mean, variance = mean_and_variance(rank_counts)
        nn.init.constant_(self.logits.bias, -math.log(variance))
        self.logits.bias.data[0] = (0.5 - mean) / variance

    def log_probs(self, features: Tensor) -> Tensor:
        z = self.logits(features)
        ratios = torch.cat([z[:, :1], capped_exp(z[:, 1:], CAP)], 1).cumsum(1)
        return F.pad(-ratios.cumsum(1), (1, 0)).log_softmax(1)
