"""What defines one task of the benchmark, and how its owners' files are listed."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ordbench.data.importers.sources.download import Download
from ordbench.data.listing import Item, Protocol, Split, files_under
from ordbench.errors import InputError


@dataclass(frozen=True)
class Label:
    """What a file's path says of its image."""

    rank: str
    group: str | None = None
    split: Split | None = None


@dataclass(frozen=True)
class Named:
    """A layout in which each image's path gives its rank. Its folders may lie at any depth."""

    pattern: str
    """Matches the end of a path. Its part called `id` names the image."""
    label: Callable[[re.Match[str]], Label]

    def wants(self, path: str) -> re.Match[str] | None:
        return re.search(f"(?:^|/){self.pattern}$", path)

    def items(self, folder: Path) -> list[Item]:
        found: dict[str, Item] = {}
        for path in files_under(folder) if folder.is_dir() else ():
            if not (match := self.wants((folder.absolute() / path).as_posix())):
                continue
            if other := found.get(match["id"]):
                raise InputError(
                    f"{other.source} and {folder / path} are the same image of the task. "
                    "Give the folder that holds only one copy of the set."
                )
            label = self.label(match)
            item = Item(match["id"], folder / path, label.rank, label.group, label.split)
            found[item.image] = item
        return list(found.values())


@dataclass(frozen=True)
class Listed:
    """A layout in which one file lists the images with their ranks."""

    name: str
    """That file's name."""
    read: Callable[[Path], Sequence[Item]]

    def wants(self, path: str) -> bool:
        return True

    def items(self, source: Path) -> Sequence[Item]:
        if source.is_file():
            return self.read(source) if source.suffix == Path(self.name).suffix else ()
        paths = [source / path for path in files_under(source) if Path(path).name == self.name]
        if paths[1:]:
            raise InputError(f"{paths[0]} and {paths[1]} both exist. Give the folder of one.")
        return self.read(paths[0]) if paths else ()


@dataclass(frozen=True, kw_only=True)
class Task:
    name: str
    version: int = 1
    """It rises with any change to the images, ranks, groups or splits."""
    ranks: Sequence[str]
    layout: Named | Listed
    example: str
    """A path in the owners' layout, for messages."""
    download: Download | None = None
    by_hand: str
    """What to fetch from where, if there is no download or it fails."""
    protocol: Protocol = field(default_factory=Protocol)
    """How the splits were drawn before they were pinned."""
    keeps_size: bool = False
    """Whether the images are stored as they are, since they are smaller than any size asked."""
    credit: str
    licence: str
