"""One split's images as batches on a device."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ordbench.data.augment import Augment
from ordbench.data.cache import cached_pixels
from ordbench.data.listing import Split
from ordbench.data.manifest import Dataset
from ordbench.data.sampling import Sampling, sample_batches
from ordbench.seeds import derive_seed

REVISION = 1
"""Part of every trial's id. Raise it when sampling or augmentation give other batches."""


@dataclass(frozen=True)
class SplitImages:
    pixels: NDArray[np.uint8]
    """The whole data set's, of which only `rows` are ever read."""
    rows: NDArray[np.intp]
    images: NDArray[np.object_]
    groups: NDArray[np.object_]
    ranks: NDArray[np.int64]
    device: torch.device

    @classmethod
    def load(cls, dataset: Dataset, fold: int, split: Split, device: torch.device) -> Self:
        index = dataset.index()
        rows = index.rows(fold, split)
        pixels = cached_pixels(dataset)
        return cls(pixels, rows, index.images[rows], index.groups[rows], index.ranks[rows], device)

    def in_order(self, batch_size: int) -> Iterator[Tensor]:
        """Each image once, as it is."""
        for start in range(0, len(self.rows), batch_size):
            yield self._fetch(self.rows[start : start + batch_size])

    def shuffled(
        self, batch_size: int, augment: Augment, sampling: Sampling, seed: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch of images and ranks, which follows from `seed` alone."""
        generator = torch.Generator().manual_seed(derive_seed(seed, "augment"))
        for batch in sample_batches(self.ranks, batch_size, sampling, derive_seed(seed, "order")):
            images = augment(self._fetch(self.rows[batch]), generator)
            yield (
                images.contiguous(memory_format=torch.channels_last),
                torch.from_numpy(self.ranks[batch]).to(self.device),
            )

    def _fetch(self, rows: NDArray[np.intp]) -> Tensor:
        """(N, 3, H, W) in [0, 1]. Bytes cross to the device, a quarter of the floats' size."""
        return torch.from_numpy(self.pixels[rows]).to(self.device).permute(0, 3, 1, 2) / 255
