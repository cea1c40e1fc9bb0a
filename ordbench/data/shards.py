"""WebDataset tars. A sample is `<key>.png`, `<key>.cls` (its rank) and `<key>.json` (its ids)."""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ordbench.data.images import UNREADABLE
from ordbench.data.manifest import Dataset, File
from ordbench.data.workers import map_in_order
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
    """Members have no time or owner, so the bytes are reproducible.

    WebDataset's writer gives the same, but importing it loads torch, which takes 3 s and 500 MB.
    """
    images = 0
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as tar:
        for sample in samples:
            ids = json.dumps({"image": sample.image, "group": sample.group})
            members = {"cls": str(sample.rank).encode(), "json": ids.encode(), "png": sample.png}
            for extension, content in members.items():
                info = tarfile.TarInfo(f"{sample.row:08d}.{extension}")
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
            images += 1
    return File.describe(path, images)


def read_shard(dataset: Dataset, number: int) -> Iterator[tuple[int, bytes]]:
    """Each row in the shard, with its PNG.

    WebDataset gets checked bytes and its decoders stay off, so that it runs no shell for a path
    and unpickles no member.
    """
    from webdataset.tariterators import group_by_keys, tar_file_expander

    shard, first = dataset.manifest.shards[number], int(dataset.manifest.first_rows[number])
    members = tar_file_expander([{"url": shard.name, "stream": dataset.read(shard)}])
    try:
        for row, sample in zip(
            range(first, first + shard.images), group_by_keys(members), strict=True
        ):
            if int(sample["__key__"]) != row:
                raise ValueError
            yield row, sample["png"]
    except (ValueError, KeyError, tarfile.TarError):
        raise _mismatch(dataset, number) from None


def read_rows(dataset: Dataset, rows: NDArray[np.intp], workers: int) -> dict[int, bytes]:
    """These rows' PNGs, from reading each shard that holds one."""
    wanted = set(rows.tolist())

    def read(number: int) -> list[tuple[int, bytes]]:
        return [(row, png) for row, png in read_shard(dataset, number) if row in wanted]

    shards = np.unique(dataset.manifest.shard_of(rows)).tolist()
    return dict(pair for part in map_in_order(read, shards, workers, workers) for pair in part)


def decode(dataset: Dataset, row: int, png: bytes) -> NDArray[np.uint8]:
    """(H, W, 3)"""
    with suppress(*UNREADABLE, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(png), formats=["PNG"])
        if (image.height, image.width) == dataset.manifest.size and image.mode == "RGB":
            return np.asarray(image)
    raise _mismatch(dataset, int(dataset.manifest.shard_of(np.array(row))))


def _mismatch(dataset: Dataset, number: int) -> InputError:
    return InputError(
        f"{dataset.folder / dataset.manifest.shards[number].name} does not hold the images that "
        "its manifest lists. Import the data set again."
    )
