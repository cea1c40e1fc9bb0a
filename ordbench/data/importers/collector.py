"""Joining label rows to image files: what every format with a table does."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from ordbench.data.importers.cells import whole
from ordbench.data.listing import Item, Listing, Split, files_under, is_image
from ordbench.errors import InputError, count, some

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}


class Collector:
    def __init__(self, source: Path, table_folder: Path) -> None:
        self.source, self.table_folder = source, table_folder
        self.images = [name for name in files_under(source) if is_image(name)]
        self._exact = {image: image for image in self.images}
        self._by_ending: dict[str, list[str]] | None = None
        self._items: dict[str, Item] = {}
        self._problems: list[str] = []
        self._conflicts: set[str] = set()
        self._mentioned: set[str] = set()
        self._repeats = 0

    @contextmanager
    def row(self, table: Path, line: int) -> Iterator[None]:
        """An InputError in the block becomes one of the listing's problems."""
        try:
            yield
        except InputError as problem:
            self._problems.append(f"{table}, line {line}: {problem}")

    def find(self, cell: str) -> str:
        """The image that a cell means, with or without its folders and extension."""
        if not cell:
            raise InputError("the image cell is empty")
        matches = self.matches(cell)
        if len(matches) != 1:
            absent = f"there is no image {cell!r} under {self.source}"
            vague = f"{cell!r} could be {some(matches)}; give its folder and extension"
            raise InputError(vague if matches else absent)
        return matches[0]

    def matches(self, cell: str) -> list[str]:
        """They count as having a row."""
        found = [self._exact[cell]] if cell in self._exact else self._search(cell)
        found = found or self._search(whole(cell))
        self._mentioned.update(found)
        return found

    def add(
        self,
        image: str,
        label: str,
        group: str | None = None,
        split: Split | None = None,
        fold: str | None = None,
    ) -> None:
        require_values(image, label=label, group=group, fold=fold)
        item = Item(image, self.source / image, label, group, split, fold)
        if self._items.setdefault(image, item) != item:
            self._conflicts.add(image)
            raise InputError(f"{image} has an earlier row that says otherwise")
        self._repeats += self._items[image] is not item

    def listing(self, origin: str, *warnings: str) -> Listing:
        found = []
        if unlisted := [image for image in self.images if image not in self._mentioned]:
            found.append(f"Left out {count(len(unlisted), 'image')} with no row: {some(unlisted)}.")
        if self._repeats:
            found.append(f"Left out {count(self._repeats, 'repeated row')}.")
        kept = [self._items[image] for image in sorted(self._items.keys() - self._conflicts)]
        return Listing(kept, self._problems, [*found, *warnings], origin)

    def _search(self, cell: str) -> list[str]:
        name = PurePosixPath(cell.replace("\\", "/")).as_posix()
        if name in self._exact:
            return [name]
        if self._by_ending is None:
            self._by_ending = defaultdict(list)
            for image in self.images:
                parts = _fold(image).rpartition(".")[0].split("/")
                for start in range(len(parts)):
                    self._by_ending["/".join(parts[start:])].append(image)
        folded = _fold(name)
        found = list(self._by_ending.get(folded, ()))
        stem, dot, suffix = folded.rpartition(".")
        found += [i for i in self._by_ending.get(stem, ()) if _fold(i).endswith(dot + suffix)]
        if found:
            return found
        for folder in (self.source, self.table_folder):
            if os.path.isfile(folder / name):  # noqa: PTH113 (it also takes a name that is too long)
                return [Path(os.path.relpath(folder / name, self.source)).as_posix()]
        return []


def require_values(image: str, **values: str | None) -> None:
    for role, value in values.items():
        if value is not None and value.lower() in MISSING:
            raise InputError(f"{image} has no {role}")


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
