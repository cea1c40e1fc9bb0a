"""One split's images as batches on a device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ordbench.data.augment import Augment
from ordbench.data.cache import CachedPixels, cached_pixels
from ordbench.data.listing import Split
from ordbench.data.manifest import Dataset, Index
from ordbench.data.sampling import Sampling
from ordbench.data.splits import share_of_groups
from ordbench.data.streaming import StreamedPixels
from ordbench.seeds import derive_seed

REVISION = 1
"""Part of every trial's id. Raise it when sampling or augmentation give other batches."""
Read = Literal["cache", "stream"]


@dataclass(frozen=True)
class Reading:
    read: Read = "cache"
    workers: int = 2
    """Threads for streaming. They change no batch."""
    share: float = 1.0
    """Of the training groups."""
    seed: int = 0
    """Picks that share."""


@dataclass(frozen=True)
class SplitImages:
    source: CachedPixels | StreamedPixels
    images: NDArray[np.object_]
    groups: NDArray[np.object_]
    ranks: NDArray[np.int64]
    device: torch.device

    @classmethod
    def load(
        cls,
        dataset: Dataset,
        fold: int,
        split: Split,
        device: torch.device,
        reading: Reading = Reading(),
        index: Index | None = None,
    ) -> Self:
        index = index or dataset.index()
        rows = index.rows(fold, split)
        if split == "train" and reading.share < 1:
            seed = derive_seed(reading.seed, "share", fold)
            rows = rows[share_of_groups(index.groups[rows], index.ranks[rows], reading.share, seed)]
        source = (
            StreamedPixels(dataset, rows, reading.workers)
            if reading.read == "stream"
            else CachedPixels(cached_pixels(dataset), rows)
        )
        return cls(source, index.images[rows], index.groups[rows], index.ranks[rows], device)

    def in_order(self, batch_size: int) -> Iterator[Tensor]:
        """Each image once, as it is."""
        yield from map(self._on_device, self.source.in_order(batch_size))

    def shuffled(
        self, batch_size: int, augment: Augment, sampling: Sampling, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch of images and ranks, which follows from `seed` alone."""
        generator = torch.Generator().manual_seed(derive_seed(seed, "augment"))
        order = derive_seed(seed, "order")
        for positions, pixels in self.source.sampled(self.ranks, batch_size, sampling, order):
            images = augment(self._on_device(pixels), generator)
            yield (
                images.contiguous(memory_format=torch.channels_last),
                torch.from_numpy(self.ranks[positions]).to(self.device),
            )

    def _on_device(self, pixels: NDArray[np.uint8]) -> Tensor:
        """(N, 3, H, W) in [0, 1]. Bytes cross to the device, a quarter of the floats' size."""
        return torch.from_numpy(pixels).to(self.device).permute(0, 3, 1, 2) / 255
