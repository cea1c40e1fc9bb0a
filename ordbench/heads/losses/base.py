"""The base classes of losses. N is the number of images and K of ranks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import functional as F

from ordbench.heads.monitored import Monitored
from ordbench.settings import Settings, Space


class OrdinalLoss(Monitored, ABC):
    """A loss on rank probabilities. Subclasses define `forward`, and the other hooks may stay."""

    revision: ClassVar[int] = 1
    """Part of every trial's id. Raise it when the same settings give other numbers."""
    search_space: ClassVar[Space] = {}
    """What a search tunes beside the head's own space, with keys such as `head.loss.alpha`."""

    class Config(Settings):
        """The loss's options in a sweep file."""

        def smallest_batch(self) -> int:
            """Return the smallest batch that the loss can learn from. Planning refuses less."""
            return 1

    def __init__(self, rank_counts: Sequence[int], config: Settings) -> None:
        """Take the arguments of `create_loss`, with the options parsed into `config`."""
        super().__init__()
        self.config: Any = config
        self.rank_counts = tuple(rank_counts)
        self.num_ranks = len(rank_counts)

    @abstractmethod
    def forward(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        """Return the scalar loss for (N, K) `log_probs` and the (N,) true `ranks`."""

    def weighted(self, log_probs: Tensor, ranks: Tensor, weights: Tensor) -> Tensor:
        """Return the loss with the (K,) class `weights`.

        This default takes the loss of each rank's images in turn, which is right for any loss that
        is a mean over images. Planning refuses class weights for another loss that keeps it.
        """
        sums = []
        for rank in ranks.unique():
            rows = ranks == rank
            sums.append(weights[rank] * rows.sum() * self(log_probs[rows], ranks[rows]))
        return torch.stack(sums).sum() / len(ranks)


class PerImageLoss(OrdinalLoss):
    """A loss that is a mean over images. Subclasses define `per_image` in place of `forward`."""

    @abstractmethod
    def per_image(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        """Return the (N,) losses for (N, K) `log_probs` and the (N,) true `ranks`."""

    def forward(self, log_probs: Tensor, ranks: Tensor) -> Tensor:
        return self.per_image(log_probs, ranks).mean()

    def weighted(self, log_probs: Tensor, ranks: Tensor, weights: Tensor) -> Tensor:
        return (weights[ranks] * self.per_image(log_probs, ranks)).mean()


def scale(log_probs: Tensor) -> Tensor:
    """Return the (K,) ranks k."""
    return torch.arange(log_probs.shape[1], device=log_probs.device, dtype=log_probs.dtype)


def distances(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """Return the (N, K) distances d_k = |k − y|."""
    return (scale(log_probs) - ranks[:, None]).abs()


def expected_ranks(log_probs: Tensor) -> Tensor:
    """Return the (N,) means m = Σ_k k p_k."""
    return (log_probs.exp() * scale(log_probs)).sum(1)


def cross_entropies(log_probs: Tensor, ranks: Tensor) -> Tensor:
    """Return the (N,) values of −log p_y."""
    return F.nll_loss(log_probs, ranks.long(), reduction="none")
