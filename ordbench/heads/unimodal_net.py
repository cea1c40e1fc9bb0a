"""Cardoso, Cruz and Albuquerque, "Unimodal distributions for ordinal regression" (IEEE Transactions
on Artificial Intelligence, 2025)."""

from collections.abc import Sequence

from torch import Tensor, nn

from ordbench.heads.numerics import softplus
from ordbench.heads.probability import ProbabilityHead


class UnimodalNet(ProbabilityHead):
    """p = softmax(u), with u_k = min(Σ_(j≤k) a_j, Σ_(j≥k) a_j) and a = softplus(z)."""

    def __init__(
        self, in_features: int, rank_counts: Sequence[int], config: ProbabilityHead.Config
    ) -> None:
        super().__init__(in_features, rank_counts, config)
        self.logits = nn.Linear(in_features, self.num_ranks)

    def log_probs(self, features: Tensor) -> Tensor:
        steps = softplus(self.logits(features))
        return steps.cumsum(1).minimum(steps.flip(1).cumsum(1).flip(1)).log_softmax(1)
