"""Describes a source's images and labels, before any image is opened."""

import math
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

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
_SPLIT_WORD = re.compile(rf"({'|'.join(SPLIT_NAMES)})(?:(val|valid)|sets?|data|images|imgs)?")
LATER = "?"
"""Stands in for a label that --label-pattern will give."""
_CLUTTER = {"__macosx", "thumbs.db", "desktop.ini"}


@dataclass(frozen=True, slots=True)
class Member:
    """A file inside an uncompressed tar."""

    tar: Path
    offset: int
    size: int
    owner: object = None
    """Keeps `tar` on disk, if it is a temporary file."""

    def read_bytes(self) -> bytes:
        with self.tar.open("rb") as file:
            file.seek(self.offset)
            return file.read(self.size)


Source: TypeAlias = "Path | Member | NDArray[uint8]"


@dataclass(frozen=True, slots=True)
class Item:
    """One labelled image.

    Args:
        image: A unique id, such as its path under the source folder.
        source: Its file, or its pixels as an (H, W) or (H, W, 3) array.
        label: Its grade, as text.
        group: Its patient or subject. A group never appears in two splits.
        split: Its split, if the source gives splits.
        fold: Its fold, if the source gives folds.
        row: Where its label was read, for messages.
        votes: Its grades from several raters, if their median is to be its label.
    """

    image: str
    source: Source
    label: str
    group: str | None = None
    split: Split | None = None
    fold: str | None = None
    row: str = field(default="", compare=False)
    votes: tuple[str, ...] = ()

    @property
    def grades(self) -> tuple[str, ...]:
        return self.votes or (self.label,)


@dataclass(frozen=True)
class PinnedSplits:
    """Splits that were drawn once, so that every import of the same images has them."""

    by_image: Mapping[str, Sequence[str]]
    """Each image's split in each fold."""
    description: str


@dataclass(frozen=True)
class Protocol:
    """How to split. Without `folds` or `partitions`, given splits stay and the rest are drawn."""

    folds: int | None = None
    partitions: int | None = None
    test_share: float = 0.2
    val_share: float = 0.1
    test_only: bool = False
    pinned: PinnedSplits | None = None


@dataclass(frozen=True)
class Listing:
    """The images to import. `order`, `protocol` and `crop_borders` are defaults for the import.

    Args:
        items: The labelled images.
        problems: Rows that cannot be imported. They stop the import, unless it may skip them.
        warnings: Shown to the user, and kept in the manifest.
        origin: Where the labels came from, for the user to confirm.
        note: Kept in the manifest, such as the credit for a downloaded data set.
        grouping: Says how groups were found, if the user did not name them.
        clues: For each thing that may show patients, such as a column, each image's value of it.
    """

    items: Sequence[Item]
    problems: Sequence[str] = ()
    warnings: Sequence[str] = ()
    origin: str = ""
    order: Sequence[str] | None = None
    protocol: Protocol = Protocol()
    crop_borders: bool = False
    note: str = ""
    grouping: Sequence[str] = ()
    clues: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def gives_splits(self) -> bool:
        """Whether the source gives splits or folds."""
        return any(item.split or item.fold for item in self.items)


def words_of(name: str) -> list[str]:
    return re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())


def split_named(name: str) -> Split | None:
    """Find the split that a name such as test_set, TrainImages or train_and_val stands for."""
    words = words_of(name)
    named = {SPLIT_NAMES[match[1]] for word in words if (match := _SPLIT_WORD.fullmatch(word))}
    if named == {"train", "val"}:
        return "train"
    return named.pop() if len(named) == 1 else None


def splits_among(names: Iterable[str]) -> dict[str, Split]:
    """Pick the names of splits. Longer names count only if all names are of different splits."""
    distinct = set(names)
    named = {name: split for name in distinct if (split := split_named(name))}
    if len(set(named.values())) == len(distinct) and "train" in named.values():
        return named
    return {name: split for name, split in named.items() if name.lower() in SPLIT_NAMES}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def files_under(folder: Path, depth: float = math.inf) -> list[str]:
    """List all files as sorted POSIX paths from `folder`, without hidden and system files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot list {error.filename}: {error.strerror}")

    paths: list[str] = []
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(parent)
        # Links are followed, except those that lead back up and would never end.
        above = {step.resolve() for step in (here, *here.parents)}
        folders[:] = [f for f in folders if not is_clutter(f) and (here / f).resolve() not in above]
        prefix = "".join(f"{part}/" for part in here.relative_to(folder).parts)
        if prefix.count("/") >= depth:
            folders.clear()
        paths += [prefix + name for name in names if not is_clutter(name)]
    require_utf8(paths, folder)
    return sorted(paths)


def require_utf8(names: Sequence[str], place: Path) -> None:
    """Refuse names that are not UTF-8, since no stored format can hold them."""
    if garbled := [ascii(name) for name in names if re.search("[\ud800-\udfff]", name)]:
        raise InputError(f"in {place}, the name of {some(garbled)} is not UTF-8. Rename it.")
