"""A user's own augmentation of whole batches, as a plug-in."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import torch
from torch import Tensor

from ordbench.errors import InputError
from ordbench.registry import PluginRegistry
from ordbench.settings import Settings


class Augmentation(ABC):
    """Subclasses define `__call__`, which gets each training batch after the built-in changes."""

    revision: ClassVar[int] = 1
    """Part of every trial's id. Raise it when the same settings give other numbers."""

    class Config(Settings):
        """The augmentation's options in a sweep file."""

    def __init__(self, num_ranks: int, config: Settings) -> None:
        self.num_ranks = num_ranks
        self.config: Any = config

    @abstractmethod
    def __call__(self, images: Tensor, ranks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the changed (N, 3, H, W) `images` in [0, 1], and their (N,) true `ranks`.

        Draw random numbers from torch alone, which is seeded for each batch.
        """


AUGMENTATIONS: PluginRegistry[Augmentation] = PluginRegistry(
    "augmentation", {}, base="ordbench:Augmentation"
)


def call_seeded(
    augmentation: Augmentation, images: Tensor, ranks: Tensor, seed: int
) -> tuple[Tensor, Tensor]:
    """Call it with random numbers of its own, so that a head's dropout cannot change a batch."""
    with torch.random.fork_rng([images.device] if images.is_cuda else []), torch.no_grad():
        torch.default_generator.manual_seed(seed)
        if images.is_cuda:
            torch.cuda.manual_seed(seed)
        returned = augmentation(images, ranks.clone())
    shapes = [images.shape, ranks.shape]
    if not isinstance(returned, tuple) or [getattr(v, "shape", 0) for v in returned] != shapes:
        name = type(augmentation).__name__
        raise InputError(f"{name} has to return (images, ranks), in the shapes that it was given")
    return returned[0].contiguous(memory_format=torch.channels_last), returned[1]
