"""The negative log-likelihood, on the true rank or on soft labels."""

from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, cross_entropies


def nll(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """Return the mean of −log p_y over the images."""
    return cross_entropies(log_probs, ranks).mean()


class CrossEntropy(PerImageLoss):
    """The loss of an image is −log p_y."""

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        return cross_entropies(log_probs, ranks)
