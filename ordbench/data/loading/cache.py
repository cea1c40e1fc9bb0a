"""Caches each data set's decoded images as one memory-mapped array, shared by a node's trials."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ordbench.data.loading.sampling import Sampling, sample_batches
from ordbench.data.manifest import Dataset
from ordbench.data.shards import decode, read_shard
from ordbench.data.workers import map_in_order, usable_cores
from ordbench.errors import InputError
from ordbench.files import cache_folder, naming_a_full_disk, replacing

DEFAULT_LIMIT_GB = 50
PIXELS, FEATURES = "pixels-v1", "features-v1"
_OR_STREAM = "stream it with `data: {read: stream}`"


@dataclass(frozen=True)
class CachedPixels:
    pixels: NDArray[Any]
    """The whole data set's pixels or features, of which only `rows` are ever read."""
    rows: NDArray[np.intp]
    """The split's rows. A position is an index into these."""

    def in_order(self, batch_size: int) -> Iterator[NDArray[np.uint8]]:
        for start in range(0, len(self.rows), batch_size):
            yield self.pixels[self.rows[start : start + batch_size]]

    def sampled(
        self, ranks: NDArray[np.int64], batch_size: int, sampling: Sampling, seed: int
    ) -> Iterator[tuple[NDArray[np.intp], NDArray[np.uint8]]]:
        for positions in sample_batches(ranks, batch_size, sampling, seed):
            yield positions, self.pixels[self.rows[positions]]


Change = Callable[[NDArray[np.uint8]], NDArray[np.uint8]]
Variant = tuple[str, tuple[int, int], Change]
"""A name for changed pixels, their height and width, and the change to each image."""


def cached_pixels(
    dataset: Dataset, cores: int | None = None, variant: Variant | None = None
) -> NDArray[np.uint8]:
    """Return the (N, H, W, 3) pixels. The first caller decodes them, on at most `cores` threads."""
    manifest = dataset.manifest
    name, sides, change = variant or (manifest.digest, manifest.size, np.asarray)
    shape = (manifest.index.images, *sides, 3)
    size = math.prod(shape)
    path = cache_folder() / PIXELS / f"{name}.u8"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists() or path.stat().st_size != size:
            for leftover in path.parent.glob(f".{path.name}.*"):  # From a process that was killed.
                leftover.unlink()
            make_room(size, f"{dataset.folder}, decoded,", _OR_STREAM)
            remedy = (
                f"{dataset.folder} needs {size / 1e9:.3g} GB when decoded. "
                f"Point ORDBENCH_CACHE at a larger disk, or {_OR_STREAM}."
            )
            # Plain writes report a full disk as an error, where a mapped file would raise SIGBUS.
            with (
                naming_a_full_disk(path.parent, remedy),
                replacing(path) as scratch,
                scratch.open("wb") as stream,
            ):
                stream.writelines(decoded_shards(dataset, cores or usable_cores(), change))
        path.touch()
        return np.asarray(np.memmap(path, np.uint8, "r", shape=shape))


def decoded_shards(dataset: Dataset, cores: int, change: Change = np.asarray) -> Iterator[bytes]:
    """Yield the pixels of each shard's images."""

    def decoded(number: int) -> bytes:
        samples = read_shard(dataset, number)
        return b"".join(change(decode(dataset, row, png)).tobytes() for row, png in samples)

    workers = min(cores, 8)
    return map_in_order(decoded, range(len(dataset.manifest.shards)), workers, workers)


def cached_arrays() -> list[Path]:
    """List the arrays. Each name starts with its data set's digest and a dot."""
    folder = cache_folder()
    return sorted([*folder.glob(f"{PIXELS}/*.u8"), *folder.glob(f"{FEATURES}/*.f32")])


def make_room(needed: int, subject: str, remedy: str) -> None:
    """Delete the least recently used arrays. A trial that has one mapped keeps its view."""
    setting = os.environ.get("ORDBENCH_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        room = float(setting) * 1e9 - needed
    except ValueError:
        raise InputError(f"ORDBENCH_CACHE_GB should be a number, not {setting!r}.") from None
    if room < 0:
        raise InputError(
            f"{subject} would take {needed / 1e9:.3g} GB, but the cache may hold {setting} GB. "
            f"Raise ORDBENCH_CACHE_GB, or {remedy}."
        )
    with suppress(FileNotFoundError, PermissionError):  # Another process got there first.
        for path in sorted(cached_arrays(), key=lambda path: -path.stat().st_mtime):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()
