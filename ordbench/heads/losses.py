"""Losses from (N, K) log-probabilities and (N,) true ranks to a scalar."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

LossName = Literal["nll", "qwk"]


def nll(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """−mean log p(y)"""
    return -log_probs.gather(1, ranks.long().unsqueeze(1)).mean()


def qwk(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """One minus the continuous quadratic weighted kappa (Vargas et al.).

    With w_ij = (i − j)², it is Σ_n Σ_j w[y_n, j] p_nj ÷ Σ_i (n_i / N) Σ_j w_ij Σ_n p_nj.
    A batch of one rank gives 1 and no gradient, so small batches need balanced sampling.
    """
    probs = log_probs.exp()
    scale = torch.arange(probs.shape[1], device=probs.device, dtype=probs.dtype)
    truth = F.one_hot(ranks.long(), len(scale)).to(probs.dtype)
    costs = truth @ (scale[:, None] - scale).square()
    observed = (costs * probs).sum()
    expected = costs.mean(0) @ probs.sum(0)
    # With one rank the two sums are equal, and both may be 0 or too small to divide by.
    one_rank = (ranks == ranks[0]).all()
    return torch.where(one_rank, 1.0, observed / expected.masked_fill(one_rank, 1))


LOSSES: dict[LossName, Callable[[Tensor, Tensor], Tensor]] = {"nll": nll, "qwk": qwk}
