"""A data set's folder: shards, an index of its images, and the manifest that describes both."""

import hashlib
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel

from ordbench.data.listing import Split
from ordbench.errors import InputError
from ordbench.files import Record, file_digest, parse_record

MANIFEST = "manifest.json"
INDEX = "index.parquet"
_REMEDY = "Copy the data set again, or import it again with `ordbench shard`."


class File(BaseModel, frozen=True):
    name: str
    size: int
    sha256: str
    images: int

    @classmethod
    def describe(cls, path: Path, images: int) -> Self:
        sha256 = file_digest(path)
        return cls(name=path.name, size=path.stat().st_size, sha256=sha256, images=images)


class Fold(BaseModel, frozen=True):
    counts: dict[Split, tuple[int, ...]]
    """Images in each rank."""
    groups: dict[Split, int]


class Manifest(Record):
    digest: str
    """Of the pixels, ids, ranks, groups and splits, so it does not depend on any encoder."""
    ranks: tuple[str, ...]
    size: tuple[int, int]
    fit: str
    grouped: bool
    folds: tuple[Fold, ...]
    index: File
    shards: tuple[File, ...]
    origin: str
    note: str = ""
    """Shown in every report on this data set."""
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Index:
    """One row an image, in the order of the shards."""

    images: NDArray[np.object_]
    groups: NDArray[np.object_]
    ranks: NDArray[np.int64]
    splits: tuple[NDArray[np.object_], ...]
    """One array a fold."""

    def rows(self, fold: int, split: Split) -> NDArray[np.intp]:
        return np.flatnonzero(self.splits[fold] == split)

    def write(self, path: Path) -> None:
        folds = {f"fold_{fold}": splits for fold, splits in enumerate(self.splits)}
        columns = {"image": self.images, "group": self.groups, "rank": self.ranks, **folds}
        pq.write_table(pa.table(columns), path)


@dataclass(frozen=True)
class Dataset:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Self:
        """Read the manifest, and check that each file it names is there at its full size."""
        path = folder / MANIFEST
        if not path.is_file():
            problem = f"has no {MANIFEST}" if folder.exists() else "does not exist"
            raise InputError(f"{folder} {problem}. Make a data set with `ordbench shard`.")
        manifest = parse_record(Manifest, path.read_bytes(), path, _REMEDY)
        for file in (manifest.index, *manifest.shards):
            path = folder / file.name
            if not path.is_file() or path.stat().st_size != file.size:
                raise InputError(f"{path} is missing or not the size its manifest says. {_REMEDY}")
        return cls(folder, manifest)

    def read(self, file: File) -> io.BytesIO:
        """A file's checked content. A tar reader would take a damaged shard for a short one."""
        path = self.folder / file.name
        content = path.read_bytes()
        if hashlib.sha256(content).hexdigest() != file.sha256:
            raise InputError(f"{path} does not match the digest in its manifest. {_REMEDY}")
        return io.BytesIO(content)

    def index(self) -> Index:
        table = pq.ParquetFile(self.read(self.manifest.index)).read()
        splits = tuple(table[f"fold_{fold}"].to_numpy() for fold in range(len(self.manifest.folds)))
        return Index(
            table["image"].to_numpy(), table["group"].to_numpy(), table["rank"].to_numpy(), splits
        )
