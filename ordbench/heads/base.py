"""What a head is. N is the number of images, D of features and K of ranks."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Concatenate, Literal, ParamSpec, TypeVar, cast

import torch
from torch import Tensor, nn

from ordbench.errors import InputError
from ordbench.settings import Settings


@dataclass(frozen=True)
class Prediction:
    rank: Tensor
    """(N,) decoded ranks."""
    log_probs: Tensor | None = None
    """(N, K)"""
    score: Tensor | None = None
    """(N,) a latent value that grows with the rank."""
    variance: Tensor | None = None
    """(N,) the variance of that latent value."""


@dataclass(frozen=True)
class Parameters:
    """Some of a head's parameters, and how the optimiser treats them."""

    tensors: Sequence[Tensor]
    rate_factor: float = 1.0
    decay: bool = True

    @classmethod
    def by_shape(cls, module: nn.Module) -> list["Parameters"]:
        """Only matrices decay: decay would drag thresholds, scales and biases to zero."""
        return [
            cls([p for p in module.parameters() if p.ndim > 1]),
            cls([p for p in module.parameters() if p.ndim <= 1], decay=False),
        ]


@dataclass(frozen=True)
class Update:
    """One forward pass and optimiser step, on these parameters and perhaps the backbone's."""

    parameters: Sequence[Parameters]
    backbone: bool = True


@dataclass(frozen=True)
class Stage:
    """A run of epochs in which each batch gets every update in turn. Its best epoch is kept."""

    updates: Sequence[Update]
    batches: Literal["plain", "balanced", "every_rank"] = "plain"


class Head(nn.Module, ABC):
    """A head writes `loss` and `predict`. The other members are hooks with defaults."""

    revision: ClassVar[int] = 1
    """Part of every trial's id. Raise it when the same settings give other numbers."""
    prepare_images: int = 0
    """How many training images' features `prepare` wants."""

    class Config(Settings):
        """The head's options in a sweep file."""

    def __init__(self, in_features: int, rank_counts: Sequence[int], config: Settings) -> None:
        super().__init__()
        if len(rank_counts) < 2 or min(rank_counts) < 0 or sum(rank_counts) == 0:
            raise InputError(
                "rank_counts needs the number of training images in each of two or more ranks "
                f"(got {list(rank_counts)})"
            )
        self.rank_counts = tuple(int(count) for count in rank_counts)
        self.num_ranks = len(rank_counts)

    @abstractmethod
    def loss(self, features: Tensor, ranks: Tensor) -> Tensor:
        """(N, D) features and (N,) true ranks to a scalar."""

    @abstractmethod
    def predict(self, features: Tensor) -> Prediction:
        """(N, D) features to ranks, with whatever else the head knows."""

    def forward(self, features: Tensor) -> Prediction:
        return self.predict(features)

    def prepare(self, features: Tensor) -> None:
        """Start from real features, computed in the mode that training uses."""

    def parameter_groups(self) -> Sequence[Parameters]:
        return Parameters.by_shape(self)

    def stages(self) -> Sequence[Stage]:
        return (Stage([Update(self.parameter_groups())]),)


H = TypeVar("H", bound=Head)
P = ParamSpec("P")
R = TypeVar("R")


def full_precision(
    method: Callable[Concatenate[H, Tensor, P], R],
) -> Callable[Concatenate[H, Tensor, P], R]:
    """Run a head's method with autocast off, on features cast to the head's own precision."""

    @functools.wraps(method)
    def wrapped(self: H, /, features: Tensor, *args: P.args, **kwargs: P.kwargs) -> R:
        dtype = next((p.dtype for p in self.parameters()), torch.float32)
        with torch.autocast(features.device.type, enabled=False):
            return method(self, features.to(dtype), *args, **kwargs)

    return cast(Callable[Concatenate[H, Tensor, P], R], wrapped)
