"""Hou, Yu and Samaras, "Squared earth mover's distance-based loss for training deep neural
networks" (2016)."""

from torch import Tensor

from ordbench.heads.losses.base import PerImageLoss, scale


def emd(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """Return the mean of `EarthMover`'s loss over the images."""
    return _squared_distances(log_probs, ranks).mean()


def _squared_distances(log_probs: Tensor, ranks: Tensor) -> Tensor:
    reached = (ranks[:, None] <= scale(log_probs)[:-1]).to(log_probs.dtype)
    return (log_probs[:, :-1].exp().cumsum(1) - reached).square().sum(1)


class EarthMover(PerImageLoss):
    """The loss of an image is Σ_k (P(y ≤ k) − [y ≤ k])²."""

    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        return _squared_distances(log_probs, ranks)
