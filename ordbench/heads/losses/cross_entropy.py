"""The negative log-likelihood, on the true rank or on soft labels."""

from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, cross_entropies


def nll(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """−mean log p(y)"""
    return cross_entropies(log_probs, ranks).mean()


class CrossEntropy(PerImageLoss):
    """−log p_y"""

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        return cross_entropies(log_probs, ranks)
