"""Losses for heads that answer the K − 1 questions "is y > k?" with (N, K−1) logits."""

from typing import Literal

import torch
from torch import Tensor

from ordbench.heads.losses import AnyLoss
from ordbench.heads.numerics import softplus

BinaryLoss = Literal["bce"] | AnyLoss


def exceeds(ranks: Tensor, questions: int) -> Tensor:
    """Turn (N,) ranks into the (N, K−1) true answers [y > k]."""
    return ranks[:, None] > torch.arange(questions, device=ranks.device)


def cross_entropies(logits: Tensor, ranks: Tensor) -> Tensor:
    """Return the (N, K−1) values of BCE(z_k, [y > k])."""
    return softplus(torch.where(exceeds(ranks, logits.shape[1]), -logits, logits))


def summed_bce(logits: Tensor, ranks: Tensor, weights: Tensor | None = None) -> Tensor:
    """Sum over the questions and average over the images, with (K,) class `weights` if given."""
    sums = cross_entropies(logits, ranks).sum(1)
    return (sums if weights is None else weights[ranks] * sums).mean()
