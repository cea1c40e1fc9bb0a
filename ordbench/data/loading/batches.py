"""Serves one split's images, or a frozen backbone's features of them, as batches on a device."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ordbench.data.listing import Split
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.cache import CachedPixels, cached_pixels
from ordbench.data.loading.sampling import Sampling, sample_batches, share_of_groups
from ordbench.data.loading.streaming import StreamedPixels
from ordbench.data.loading.transfer import prefetched, resident, upload
from ordbench.data.manifest import Dataset, Index
from ordbench.seeds import derive_seed

REVISION = 1
"""Part of every trial's id. Raise it when sampling or augmentation give other batches."""
Read = Literal["cache", "stream"]


@dataclass(frozen=True)
class Reading:
    read: Read = "cache"
    workers: int = 2
    """The number of threads for streaming. It changes no batch."""
    share: float = 1.0
    """The fraction of the training groups to use. `seed` picks them."""
    seed: int = 0


class Batch(NamedTuple):
    """One training step's input on the device, with the random parameters to augment it."""

    values: Tensor
    ranks: Tensor
    draws: Tensor


@dataclass(frozen=True)
class SplitImages:
    source: CachedPixels | StreamedPixels
    images: NDArray[np.object_]
    groups: NDArray[np.object_]
    ranks: NDArray[np.int64]
    device: torch.device
    waits: bool = True
    """Whether each copy to the device waits until the device is idle."""
    on_device: Tensor | None = None
    """All of the split's values, if they are kept on the device."""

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

    def without_waiting(self) -> Self:
        """Keep the split on the device if there is room, or else prefetch from pinned memory."""
        whole = None
        if isinstance(self.source, CachedPixels):
            whole = resident(self.source.pixels, self.source.rows, self.device)
        return replace(self, waits=False, on_device=whole)

    def in_order(self, batch_size: int) -> Iterator[Tensor]:
        """Yield each image once, without augmentation."""
        if self.on_device is not None:
            return map(self.as_inputs, self.on_device.split(batch_size))
        return map(self.as_inputs, self._moved(self.source.in_order(batch_size)))

    def drawn(
        self, batch_size: int, augment: Augment, sampling: Sampling, seed: int, views: int = 1
    ) -> Iterator[Batch]:
        """Yield one epoch's batches, which depend on `seed` alone. Pass each to `augmented`.

        A batch holds all its images once for each of the `views`, one view after another.
        """
        generator = torch.Generator().manual_seed(derive_seed(seed, "augment"))
        for values, ranks in self._sampled(batch_size, sampling, derive_seed(seed, "order")):
            if views > 1:
                values = torch.cat([values] * views)
                ranks = ranks.repeat(views)
            draws = augment.draw(len(values), (values.shape[1], values.shape[2]), generator)
            yield Batch(values, ranks, upload(draws, self.device, self.waits))

    def augmented(self, batch: Batch, augment: Augment) -> Tensor:
        images = augment.apply(self.as_inputs(batch.values), batch.draws)
        return images.contiguous(memory_format=torch.channels_last)

    def as_inputs(self, values: Tensor) -> Tensor:
        """Convert bytes, which are cheaper to copy to the device, to (N, 3, H, W) in [0, 1]."""
        return values.permute(0, 3, 1, 2) / 255

    def _sampled(self, size: int, sampling: Sampling, seed: int) -> Iterator[tuple[Tensor, Tensor]]:
        if self.on_device is not None:
            order = sample_batches(self.ranks, size, sampling, seed)
            positions, ranks = (upload(a, self.device, False) for a in (order, self.ranks[order]))
            yield from zip(map(self.on_device.__getitem__, positions), ranks, strict=True)
            return
        # `_moved` may read ahead. `itertools.tee` would keep dozens of past batches in memory.
        waiting: deque[NDArray[np.int64]] = deque()

        def batches() -> Iterator[NDArray[Any]]:
            for positions, values in self.source.sampled(self.ranks, size, sampling, seed):
                waiting.append(self.ranks[positions])
                yield values

        for moved in self._moved(batches()):
            yield moved, upload(waiting.popleft(), self.device, self.waits)

    def _moved(self, batches: Iterable[NDArray[Any]]) -> Iterator[Tensor]:
        if self.waits:
            return (upload(batch, self.device) for batch in batches)
        return prefetched(batches, self.device)


@dataclass(frozen=True)
class SplitFeatures(SplitImages):
    """Holds the features of some augmented copies of each image, as (copies, D)."""

    source: CachedPixels

    def drawn(
        self, batch_size: int, augment: Augment, sampling: Sampling, seed: int, views: int = 1
    ) -> Iterator[Batch]:
        """Pick a copy for each view of an image. Its views differ as far as there are copies."""
        order = sample_batches(self.ranks, batch_size, sampling, derive_seed(seed, "order"))
        copies = self._pick_copies(order.shape, views, derive_seed(seed, "augment"))
        order = np.tile(order, views)
        move = partial(upload, device=self.device, wait=self.waits)
        if self.on_device is None:
            _, per_image, width = self.source.pixels.shape
            table = self.source.pixels.reshape(-1, width)
            values = self._moved(
                table.take(rows, 0) for rows in self.source.rows[order] * per_image + copies
            )
        else:
            values = map(self.on_device.__getitem__, zip(move(order), move(copies), strict=True))
        no_draws = torch.empty(0, device=self.device)
        for features, ranks in zip(values, move(self.ranks[order]), strict=True):
            yield Batch(features, ranks, no_draws)

    def augmented(self, batch: Batch, augment: Augment) -> Tensor:
        return batch.values

    def as_inputs(self, values: Tensor) -> Tensor:
        return values[:, 0]

    def _pick_copies(self, shape: tuple[int, ...], views: int, seed: int) -> NDArray[np.int64]:
        """Turn the (steps, N) shape of an epoch into (steps, views · N) numbers of copies."""
        copies = self.source.pixels.shape[1]
        generator = torch.Generator().manual_seed(seed)
        if views == 1:
            return torch.randint(copies, shape, generator=generator).numpy()
        shuffled = torch.rand(shape[0], copies, shape[1], generator=generator).argsort(1)
        return shuffled[:, torch.arange(views) % copies].flatten(1).numpy()
