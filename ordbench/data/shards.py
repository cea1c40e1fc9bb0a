"""WebDataset tars. A sample is `<key>.png`, `<key>.cls` (its rank) and `<key>.json` (its ids)."""

import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from webdataset import TarWriter
from webdataset.tariterators import group_by_keys, tar_file_expander

from ordbench.data.manifest import Dataset, File
from ordbench.errors import InputError


@dataclass(frozen=True)
class Sample:
    row: int
    """Its row in the index, and its key: WebDataset would cut a file's name at the first dot."""
    png: bytes
    rank: int
    image: str
    group: str


def write_shard(path: Path, samples: Iterable[Sample]) -> File:
    images = 0
    # An open file keeps the path from being read as a URL; mtime=0 makes the bytes reproducible.
    with path.open("wb") as stream, TarWriter(stream, encoder=False, mtime=0) as tar:
        for sample in samples:
            ids = json.dumps({"image": sample.image, "group": sample.group})
            members = {"png": sample.png, "cls": str(sample.rank).encode(), "json": ids.encode()}
            tar.write({"__key__": f"{sample.row:08d}", **members})
            images += 1
    return File.describe(path, images)


def stream_pixels(dataset: Dataset) -> Iterator[NDArray[np.uint8]]:
    """Each image as (H, W, 3), in the index's order.

    WebDataset gets checked bytes and its decoders stay off, so that it runs no shell for a path
    and unpickles no member.
    """
    for shard in dataset.manifest.shards:
        members = tar_file_expander([{"url": shard.name, "stream": dataset.read(shard)}])
        samples = list(group_by_keys(members))
        if len(samples) != shard.images:
            raise InputError(
                f"{dataset.folder / shard.name} holds {len(samples)} images, but its manifest "
                f"says {shard.images}. Import the data set again."
            )
        for sample in samples:
            yield np.asarray(Image.open(io.BytesIO(sample["png"]), formats=["PNG"]))
