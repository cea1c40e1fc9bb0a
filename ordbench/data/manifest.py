"""Opens a data set's folder: shards, an index of the images, and a manifest of both."""

import hashlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from ordbench.data.image_files import CONTACT_SHEET as CONTACT_SHEET
from ordbench.data.image_files import MANIFEST as MANIFEST
from ordbench.data.images import Framing
from ordbench.data.listing import SPLITS, Split
from ordbench.data.options import Fit
from ordbench.errors import InputError
from ordbench.files import Record, file_digest, parse_record
from ordbench.remote import Remote

INDEX = "index.parquet"
_REMEDY = "Copy the data set again, or import it again with `ordbench shard`."


class File(BaseModel, frozen=True):
    name: str = Field(pattern=r"^\w[\w.-]*$")
    size: int
    sha256: str
    images: int

    @classmethod
    def describe(cls, path: Path, images: int) -> Self:
        sha256 = file_digest(path)
        return cls(name=path.name, size=path.stat().st_size, sha256=sha256, images=images)


class Fold(BaseModel, frozen=True):
    counts: dict[Split, tuple[int, ...]]
    """The number of images of each rank."""
    groups: dict[Split, int]


class Copies(BaseModel, frozen=True):
    """Images with the same pixels, or with nearly the same."""

    images: tuple[str, ...]
    ranks: tuple[int, ...]
    parted: bool
    """Whether they lie in more than one split."""


class Audit(BaseModel, frozen=True):
    leaks: dict[str, list[str]] = Field(default_factory=dict)
    """The groups in more than one given split or fold."""
    duplicates: tuple[Copies, ...] = ()
    blank: tuple[str, ...] = ()
    near_copies: tuple[Copies, ...] = ()
    suspected_leakage: tuple[str, ...] = ()
    """One sentence for each sign that held-out images are known from training."""


class Manifest(Record):
    format: int = 2
    """Format 1 lacks `bits_are_found`, `page` and `dicom_revision`. It used their defaults."""
    digest: str = Field(pattern="^[0-9a-f]{64}$")
    """A hash of the pixels, ids, ranks, groups and splits. No encoder or tar writer changes it."""
    ranks: tuple[str, ...]
    size: tuple[int, int]
    fit: Fit
    crop_borders: bool = False
    bits: int | None = None
    bits_are_found: bool = False
    page: int | None = None
    dicom_revision: int = 1
    grouped: bool
    protocol: str = ""
    """How the folds were made, in a sentence."""
    folds: tuple[Fold, ...]
    index: File
    shards: tuple[File, ...]
    origin: str
    note: str = ""
    """Shown in every report on this data set."""
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    audit: Audit = Audit()
    keeps_originals: bool = False
    """Whether it is known that no image was resized or cropped."""

    @property
    def framing(self) -> Framing:
        return Framing(
            self.size,
            self.fit,
            self.crop_borders,
            self.bits,
            self.bits_are_found,
            self.page,
            self.dicom_revision,
        )

    @property
    def is_test_only(self) -> bool:
        return not any(self.folds[0].counts["train"])

    @property
    def first_rows(self) -> NDArray[np.intp]:
        """Return each shard's first row in the index."""
        return np.cumsum([0, *(shard.images for shard in self.shards[:-1])])

    def shard_of(self, rows: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.first_rows, rows, side="right") - 1


@dataclass(frozen=True)
class Index:
    """Has one row per image, in the order of the shards."""

    images: NDArray[np.object_]
    groups: NDArray[np.object_]
    ranks: NDArray[np.int64]
    splits: tuple[NDArray[np.object_], ...]
    """One array per fold."""

    def rows(self, fold: int, split: Split) -> NDArray[np.intp]:
        return np.flatnonzero(self.splits[fold] == split)

    def count(self, fold: int, num_ranks: int) -> Fold:
        rows = {split: self.rows(fold, split) for split in SPLITS}
        counts = {s: np.bincount(self.ranks[rows[s]], minlength=num_ranks).tolist() for s in SPLITS}
        return Fold(counts=counts, groups={s: len(set(self.groups[rows[s]])) for s in SPLITS})

    def write(self, path: Path) -> None:
        folds = {f"fold_{fold}": splits for fold, splits in enumerate(self.splits)}
        columns = {"image": self.images, "group": self.groups, "rank": self.ranks, **folds}
        pq.write_table(pa.table(columns), path)


@dataclass(frozen=True)
class Dataset:
    folder: Path | Remote
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path | Remote) -> Self:
        """Open the `folder` or URL that `shard` wrote, checking the sizes of local files."""
        path = folder / MANIFEST
        try:
            manifest = parse_record(Manifest, path.read_bytes(), path, _REMEDY)
        except (FileNotFoundError, NotADirectoryError):
            absent = isinstance(folder, Path) and not folder.exists()
            problem = "does not exist" if absent else f"has no {MANIFEST}"
            raise InputError(
                f"{folder} {problem}. Make a data set with `ordbench shard`."
            ) from None
        if sum(shard.images for shard in manifest.shards) != manifest.index.images:
            raise InputError(f"the shards in {path} do not add up to its images. {_REMEDY}")
        if isinstance(folder, Path):
            for file in (manifest.index, *manifest.shards):
                path = folder / file.name
                if not path.is_file() or path.stat().st_size != file.size:
                    problem = "is missing or not the size its manifest says"
                    raise InputError(f"{path} {problem}. {_REMEDY}")
        return cls(folder, manifest)

    def read(self, file: File) -> io.BytesIO:
        """Read a file and check its digest, since a tar reader would not notice a cut shard."""
        path = self.folder / file.name
        for _ in range(2 if isinstance(path, Remote) else 1):  # A download may have been cut.
            try:
                content = path.read_bytes()
            except FileNotFoundError:
                raise InputError(f"{path} is missing. {_REMEDY}") from None
            if hashlib.sha256(content).hexdigest() == file.sha256:
                return io.BytesIO(content)
        raise InputError(f"{path} does not match the digest in its manifest. {_REMEDY}")

    def verify(self, on_file: Callable[[], None] = lambda: None) -> None:
        for file in (self.manifest.index, *self.manifest.shards):
            self.read(file)
            on_file()

    def index(self) -> Index:
        table = pq.ParquetFile(self.read(self.manifest.index)).read()
        splits = tuple(table[f"fold_{fold}"].to_numpy() for fold in range(len(self.manifest.folds)))
        images, groups, ranks = (table[name].to_numpy() for name in ("image", "group", "rank"))
        return Index(images, groups, ranks, splits)
