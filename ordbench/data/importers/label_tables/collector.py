"""Joins the rows of a label table to image files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ordbench.data.building.ranks import identity
from ordbench.data.image_files import without_originals
from ordbench.data.importers.label_tables.columns import LabelTable
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.listing import Item, Listing, Split
from ordbench.data.tables import MISSING, clean_id
from ordbench.errors import InputError, count, several_readings, some

_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]|Err:\d+")


class Collector:
    """Collects the items, problems and warnings of a listing, row by row."""

    def __init__(self, finder: Finder, combines: bool = False) -> None:
        self.source = self.table_folder = finder.source
        self.finder = finder
        self._combines = combines
        self._votes: dict[str, list[str]] = defaultdict(list)
        self._ungraded: dict[str, str] = {}
        self._clues: dict[str, dict[str, str]] = defaultdict(dict)
        self.images = self.finder.images
        self._place = ""
        self._items: dict[str, Item] = {}
        self._problems: list[str] = []
        self._warnings: list[str] = []
        self._conflicts: set[str] = set()
        self._regraded: set[str] = set()
        self._mentioned: set[str] = set()
        self._seen: set[tuple[str, str, int]] = set()
        self._repeats = 0

    def rows(self, table: LabelTable) -> Iterator[tuple[int, dict[str, str]]]:
        """Yield a line number and the cell for each role, for each image and grade of a row."""
        for line, *cells in table.frame.itertuples(name=None):
            if line in table.too_wide:
                self._problems.append(f"{table.path}, line {line}: more cells than the header")
                continue
            row = {role: cells[index] for role, index in table.columns.items()}
            row |= {role: clean_id(row[role]) for role in ("group", "fold") if role in row}
            for clue, indices in table.clues.items():
                known = (cells[i] for i in indices if cells[i].lower() not in MISSING)
                row[clue] = clean_id(next(known, ""))
            yield line, row
            for further in table.further:
                yield line, row | {role: cells[index] for role, index in further.items()}

    @contextmanager
    def row(self, table: Path, line: int) -> Iterator[None]:
        """Record an InputError in the block as this row's problem, and go on."""
        self._place = f"{table}, line {line}"
        try:
            yield
        except InputError as problem:
            self._problems.append(f"{self._place}: {problem}")

    def find(self, cell: str, group: str | None = None) -> str:
        """Find the one image that a cell names. Of several, it is the one in its group's folder."""
        if not cell:
            raise InputError("the image cell is empty")
        matches = self.matches(cell)
        if group and len(matches) > 1:
            matches = self.matches(f"{group}/{cell}") if self.finder.in_folder(group) else matches
        if not matches and (other := self.finder.other_file(cell)):
            raise InputError(f"{other} is in a format that cannot be read. Convert it to PNG")
        if not matches and (near := self.finder.partial_matches(cell)):
            raise InputError(
                f"there is no image {cell!r}, but {some(near, 2)} fits in part. To accept that, "
                "give --partial-names"
            )
        if not matches:
            raise InputError(f"there is no image {cell!r} under {self.source}")
        if len(matches) > 1:
            raise InputError(f"{cell!r} could be {some(matches)}; give its folder and extension")
        return matches[0]

    def matches(self, cell: str) -> list[str]:
        """Find every image that a cell may name, and count them as having a row."""
        matches = self.finder.matches(cell, self.table_folder)
        if matches and (key := (matches[0], matches[-1], len(matches))) not in self._seen:
            self._seen.add(key)  # Many rows may name the same many files.
            self._mentioned.update(matches)
        return matches

    def folder(self, cell: str) -> list[str]:
        """Find the images in the folder that a cell names."""
        if not (images := without_originals(self.finder.in_folder(cell))):
            raise InputError(f"there is no folder {cell!r} with images under {self.source}")
        self._mentioned.update(images)
        return images

    def add(
        self,
        image: str,
        label: str,
        group: str | None = None,
        split: Split | None = None,
        fold: str | None = None,
    ) -> None:
        if self._combines and label.lower() in MISSING:  # Another rater may have graded it.
            self._ungraded.setdefault(image, f"{self._place}: {image} has no label")
            return
        require_values(image, label=label, group=group, fold=fold)
        item = Item(image, self.source / image, label, group, split, fold, self._place)
        first = self._items.setdefault(image, item)
        self._votes[image].append(label)
        if first is item or image in self._conflicts:
            return
        if replace(first, label=label) != item:
            self._conflicts.add(image)
            raise InputError(f"{image} has an earlier row with another group, split or fold")
        if not self._combines and identity(first.label) != identity(label):
            self._conflicts.add(image)
            self._regraded.add(image)
            raise InputError(f"{image} has another grade already; see --combine median")
        self._repeats += not self._combines

    def add_clues(self, image: str, keys: Mapping[str, str]) -> None:
        for clue, key in keys.items():
            self._clues[clue][image] = key

    def warn(self, warning: str) -> None:
        self._warnings.append(warning)

    def count_as_listed(self, images: Iterable[str]) -> None:
        """Keep images that get their labels elsewhere out of the warning about missing rows."""
        self._mentioned.update(images)

    def listing(self, origin: str, *warnings: str) -> Listing:
        is_rule = sum(len(votes) > 1 for votes in self._votes.values()) > len(self._items) / 2
        if is_rule and len(self._regraded) > 1:  # Skipping these would keep only the easy images.
            raise several_readings(
                f"{len(self._regraded):,} images have several grades, as from several raters",
                {f"{count(len(self._items), 'image')} by their median": ["--combine", "median"]},
            )
        self._problems += [text for i, text in self._ungraded.items() if i not in self._items]
        left_out = []
        if extra := [i for i in without_originals(self.images) if i not in self._mentioned]:
            left_out.append(f"Left out {count(len(extra), 'image')} with no row: {some(extra)}.")
        if self._repeats:
            left_out.append(f"Left out {count(self._repeats, 'repeated row')}.")
        kept = [self._items[image] for image in sorted(self._items.keys() - self._conflicts)]
        if self._combines:
            kept = [replace(item, votes=tuple(self._votes[item.image])) for item in kept]
        notes = [*left_out, *warnings, *self._warnings]
        return Listing(kept, self._problems, notes, origin, clues=self._clues)


def require_values(image: str, **values: str | None) -> None:
    for role, value in values.items():
        if value is not None and value.lower() in MISSING:
            raise InputError(f"{image} has no {role}")
        if value is not None and _SPREADSHEET_ERROR.fullmatch(value):
            raise InputError(f"{image} has the spreadsheet error {value} as its {role}")
