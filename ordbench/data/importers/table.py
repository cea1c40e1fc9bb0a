"""An image folder with a label table."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from ordbench.data.importers.columns import Table, read_table
from ordbench.data.listing import SPLIT_NAMES, Item, Labels, Listing, files_under, is_image
from ordbench.errors import InputError, count, some, unknown

MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}


def read(source: Path, labels: Labels) -> Listing:
    if labels.table is None:
        raise InputError(f"{source} holds no labels.csv. Name the label table with --labels.")
    table = read_table(labels.table, labels)
    finder = _Finder(source, labels.table.parent)
    items: dict[str, Item] = {}
    problems, conflicts, mentioned, repeats = [], set(), set(), 0
    for line, cells in table.rows:
        row = {role: cells[i] if i < len(cells) else "" for role, i in table.columns.items()}
        try:
            if any(cells[len(table.header) :]):
                raise InputError("the row has more cells than the header")
            image = finder.find(row["image"])
            mentioned.add(image)
            item = _item(source, image, row)
            if items.setdefault(image, item) != item:
                conflicts.add(image)
                raise InputError(f"{image} has an earlier row that says otherwise")
            repeats += items[image] is not item
        except InputError as problem:
            problems.append(f"{labels.table}, line {line}: {problem}")

    warnings = []
    if unlisted := [image for image in finder.images if image not in mentioned]:
        warnings.append(f"Left out {count(len(unlisted), 'image')} with no row: {some(unlisted)}.")
    if repeats:
        warnings.append(f"Left out {count(repeats, 'repeated row')}.")
    if "group" not in table.columns and (unused := _unused(table)):
        warnings.append(
            f"If one of the columns {some(unused)} names a patient or subject, "
            "pass it as --group-col, or splits may part a group."
        )
    used = ", ".join(f"{role}: {table.header[index]}" for role, index in table.columns.items())
    kept = [items[image] for image in sorted(items.keys() - conflicts)]
    return Listing(kept, problems, warnings, origin=f"{labels.table.name} ({used})")


def _item(source: Path, image: str, row: dict[str, str]) -> Item:
    for role in ("label", "group"):
        if role in row and row[role].lower() in MISSING:
            raise InputError(f"{image} has no {role}")
    # Without a split column, split folders still say what the user meant.
    split = SPLIT_NAMES.get(row.get("split", image.partition("/")[0]).lower())
    if "split" in row and split is None:
        raise InputError(unknown("split", row["split"], ("train", "val", "test")))
    return Item(image, source / image, row["label"], row.get("group"), split)


def _unused(table: Table) -> list[str]:
    used = table.columns.values()
    return [repr(name) for index, name in enumerate(table.header) if name and index not in used]


class _Finder:
    """Finds the file that a cell means, with or without its folders and extension."""

    def __init__(self, source: Path, table_folder: Path) -> None:
        self.source = source
        self.table_folder = table_folder
        self.images = [path.as_posix() for path in files_under(source) if is_image(path)]
        self.exact = set(self.images)
        self.by_ending = defaultdict(list)
        for image in self.images:
            for spelling in (image, image.rpartition(".")[0]):
                parts = self._fold(spelling).split("/")
                for start in range(len(parts)):
                    self.by_ending["/".join(parts[start:])].append(image)

    def find(self, cell: str) -> str:
        if not cell:
            raise InputError("the image cell is empty")
        name = PurePosixPath(cell.replace("\\", "/")).as_posix()
        if name in self.exact:
            return name
        matches = self.by_ending.get(self._fold(name), [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{cell!r} could be {some(matches)}; give its folder and extension")
        for folder in (self.source, self.table_folder):
            if (folder / name).is_file():
                return Path(os.path.relpath(folder / name, self.source)).as_posix()
        raise InputError(f"there is no image {cell!r} under {self.source}")

    @staticmethod
    def _fold(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()
