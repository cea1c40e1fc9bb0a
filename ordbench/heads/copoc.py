"""Dey, Merugu and Kaveri, "Conformal prediction sets for ordinal classification" (NeurIPS 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ordbench.heads.probability import ProbabilityHead, mean_and_variance


class COPOC(ProbabilityHead):
    """r_0 = z_0 and r_k = r_(k−1) + |z_k| rise with k, so p = softmax(−|r|) has one peak."""

    def __init__(
        self, in_features: int, rank_counts: Sequence[int], config: ProbabilityHead.Config
    ) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks)
        # Start with the peak at the mean rank. Otherwise a long scale starts with it at rank 0.
        mean, variance = mean_and_variance(rank_counts)
        step = variance**-0.5
        nn.init.zeros_(self.logits.weight)
        nn.init.constant_(self.logits.bias, step)
        self.logits.bias.data[0] = -mean * step

    def log_probs(self, features: Tensor) -> Tensor:
        z = self.logits(features)
        rising = torch.cat([z[:, :1], z[:, 1:].abs()], 1).cumsum(1)
        return (-rising.abs()).log_softmax(1)
