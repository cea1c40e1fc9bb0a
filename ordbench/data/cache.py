"""A node's decoded images: one memory-mapped array a data set, shared by all its trials."""

import math
import os
from contextlib import suppress
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from ordbench.data.manifest import Dataset
from ordbench.data.shards import stream_pixels
from ordbench.errors import InputError
from ordbench.files import cache_folder, replacing

DEFAULT_LIMIT_GB = 50


def cached_pixels(dataset: Dataset) -> NDArray[np.uint8]:
    """(N, H, W, 3) in the index's order. The first caller decodes; the others wait for it."""
    manifest = dataset.manifest
    shape = (manifest.index.images, *manifest.size, 3)
    path = cache_folder() / "pixels-v1" / f"{manifest.digest}.u8"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        if not path.exists() or path.stat().st_size != math.prod(shape):
            for leftover in path.parent.glob(f".{path.name}.*"):  # From a process that was killed.
                leftover.unlink()
            _make_room(path.parent, math.prod(shape), dataset)
            # Plain writes report a full disk as an error, where a mapped file would raise SIGBUS.
            with replacing(path) as scratch, scratch.open("wb") as stream:
                for pixels in stream_pixels(dataset):
                    stream.write(pixels.tobytes())
        path.touch()
        return np.memmap(path, np.uint8, "r", shape=shape)


def _make_room(folder: Path, needed: int, dataset: Dataset) -> None:
    """Delete the least recently used arrays. A trial that has one mapped keeps its view."""
    setting = os.environ.get("ORDBENCH_CACHE_GB") or DEFAULT_LIMIT_GB
    try:
        room = float(setting) * 1e9 - needed
    except ValueError:
        raise InputError(f"ORDBENCH_CACHE_GB should be a number, not {setting!r}.") from None
    if room < 0:
        raise InputError(
            f"{dataset.folder} needs {needed / 1e9:.3g} GB when decoded, but the cache may hold "
            f"{setting} GB. Raise ORDBENCH_CACHE_GB, or import the images at a smaller --size."
        )
    with suppress(FileNotFoundError, PermissionError):  # Another process got there first.
        for path in sorted(folder.glob("*.u8"), key=lambda path: -path.stat().st_mtime):
            room -= path.stat().st_size
            if room < 0:
                path.unlink()
