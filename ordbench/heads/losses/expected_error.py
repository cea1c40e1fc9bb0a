"""The squared error of the expected rank."""

from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, expected_ranks


def expected_se(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """Return the mean of `ExpectedError`'s loss over the images."""
    return (expected_ranks(log_probs) - ranks).square().mean()


class ExpectedError(PerImageLoss):
    """The loss of an image is (Σ_k k p_k − y)²."""

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        return (expected_ranks(log_probs) - ranks).square()
