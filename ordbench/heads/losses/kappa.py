"""The kappa loss, as in Vargas, Gutiérrez and Hervás-Martínez, "Cumulative link models for deep
ordinal classification"."""

import torch
from torch import Tensor

from ordbench.heads.losses.base import OrdinalLoss, scale


def qwk(log_probs: Tensor, ranks: Tensor, weights: Tensor | None = None) -> Tensor:
    """Return one minus the continuous quadratic weighted kappa. An image counts `weights` times.

    With w_ij = (i − j)², it is Σ_n Σ_j w[y_n, j] p_nj ÷ Σ_i (n_i / N) Σ_j w_ij Σ_n p_nj.
    A batch of one rank gives 1 and no gradient, so small batches need balanced sampling.
    """
    probs = log_probs.exp()
    costs = (ranks[:, None] - scale(probs)).square()
    if weights is None:
        mean_costs = costs.mean(0)
    else:
        probs = probs * weights[:, None]
        mean_costs = (costs * weights[:, None]).sum(0) / weights.sum()
    observed = (costs * probs).sum()
    expected = mean_costs @ probs.sum(0)
    # With one rank the two sums are equal, and both may be 0 or too small to divide by.
    one_rank = (ranks == ranks[0]).all()
    return torch.where(one_rank, 1.0, observed / expected.masked_fill(one_rank, 1))


def qwk_of_tails(tails: Tensor, ranks: Tensor) -> Tensor:
    """Compute `qwk` from the (N, K−1) probabilities s_k = P(y > k), in a third of the operations.

    Passing threshold k changes the squared error by 2k + 1 − 2y. The expected disagreement falls
    short of the observed one by 2 Σ_n (ȳ − y_n) Σ_k s_nk: exactly 0 for a batch of one rank.
    """
    odd = torch.arange(1, 2 * tails.shape[1], 2, device=tails.device, dtype=tails.dtype)
    slopes = odd.sub(ranks.unsqueeze(1), alpha=2)
    centred = (slopes - slopes.mean(0)).flatten()
    slopes = slopes.flatten()
    tails = tails.flatten()
    observed = slopes.dot(tails - slopes.signbit().to(tails.dtype))
    shortfall = centred.dot(tails)
    return 1 + shortfall / (observed - shortfall + 1e-20)


class Kappa(OrdinalLoss):
    """One minus the continuous kappa of the whole batch, which is no mean over images."""

    class Config(OrdinalLoss.Config):
        def smallest_batch(self) -> int:
            return 2

    def forward(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        return qwk(log_probs, ranks)

    def weighted(self, log_probs: Tensor, ranks: Tensor, weights: Tensor) -> Tensor:
        return qwk(log_probs, ranks, weights[ranks])
