"""What an importer finds, before any image is opened."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from ordbench.errors import InputError, some

if TYPE_CHECKING:
    from numpy import uint8
    from numpy.typing import NDArray

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = ("train", "val", "test")
SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
IMAGE_SUFFIXES = {".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class Item:
    image: str
    """The image's id: its path under the source folder, if it has one."""
    source: "Path | NDArray[uint8]"
    label: str
    group: str | None = None
    split: Split | None = None


@dataclass(frozen=True)
class Listing:
    items: Sequence[Item]
    problems: Sequence[str] = ()
    """Rows that cannot be imported. They stop the import unless it may skip them."""
    warnings: Sequence[str] = ()
    origin: str = ""
    """How the labels were found, for the user to confirm."""


@dataclass(frozen=True)
class Labels:
    """The user's choice of label table and columns. None asks for the usual names."""

    table: Path | None = None
    image: str | None = None
    label: str | None = None
    group: str | None = None
    split: str | None = None


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def files_under(folder: Path) -> list[Path]:
    """Every file below `folder`, relative to it and sorted, without operating systems' clutter."""

    def wanted(name: str) -> bool:
        return not name.startswith(".") and name.lower() not in _CLUTTER

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}")

    found: list[Path] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        # Links are followed, except those that lead back up and would never end.
        above = {step.resolve() for step in (here, *here.parents)}
        folders[:] = [f for f in folders if wanted(f) and (here / f).resolve() not in above]
        relative = here.relative_to(folder)
        found += [relative / name for name in names if wanted(name)]
    # Such bytes arrive as lone surrogates, which no stored format can hold.
    if garbled := [ascii(str(path)) for path in found if re.search("[\udc80-\udcff]", str(path))]:
        raise InputError(f"in {folder}, the name of {some(garbled)} is not UTF-8. Rename it.")
    return sorted(found, key=Path.as_posix)
