"""Finds the tables under a folder that name its images, where the user has named no table."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath

from ordbench.data.image_files import MANIFEST
from ordbench.data.importers.label_tables.columns import LabelTable, read_label_table
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.importers.label_tables.table import listing_of
from ordbench.data.listing import LATER, Listing
from ordbench.data.options import ImportOptions
from ordbench.data.table_files import TABLE_SUFFIXES, first_cells
from ordbench.errors import InputError

MOST_TABLES = 100
"""More files of one kind are notes on single images."""
_UNREADABLE_SUFFIXES = (".xls", ".ods")
_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".json", *_UNREADABLE_SUFFIXES)


@dataclass(frozen=True)
class FoundTable:
    """A file that names some of the source's images."""

    path: Path
    table: LabelTable | None
    """None if it cannot be read."""
    listing: Listing
    """What it says by itself."""
    error: InputError | None
    """Why it gives no labels, if it gives none."""

    @cached_property
    def images(self) -> set[str]:
        return {item.image for item in self.listing.items}

    @cached_property
    def other_columns(self) -> dict[str, int]:
        """The number of values in each unused column that has several."""
        if self.table is None:
            return {}
        values = {self.table.header[i]: self.table.frame[i].nunique() for i in self.table.unused}
        return {name: number for name, number in values.items() if name and number > 1}

    @property
    def may_hide_labels(self) -> bool:
        """Whether it gives no labels, but may hold them in a form that was not understood."""
        return self.error is not None and (self.table is None or bool(self.other_columns))


def find_tables(
    finder: Finder, options: ImportOptions, other_than: Path | None
) -> list[FoundTable]:
    paths = [path for path in _table_files(finder, options) if path != other_than]
    return [found for path in paths if (found := _read(path, options, finder))]


def _table_files(finder: Finder, options: ImportOptions) -> Iterator[Path]:
    names = [name for name in finder.files if name.lower().endswith(_SUFFIXES)]
    kinds = Counter(PurePosixPath(name).suffix for name in names)
    imported = {PurePosixPath(name).parent for name in names if name.endswith(MANIFEST)}
    for name in map(PurePosixPath, names):
        is_index = name.name == "index.parquet" and name.parent in imported
        is_made_up = "submission" in name.name.lower()  # Kaggle's sample_submission.csv.
        is_unwanted = is_index or is_made_up or options.excludes(str(name))
        if kinds[name.suffix] <= MOST_TABLES and not is_unwanted:
            yield finder.source / name


def _read(path: Path, options: ImportOptions, finder: Finder) -> FoundTable | None:
    """Read a file as a label table, or else as a table without labels. None if it is neither."""
    table = error = None
    try:
        table = read_label_table(path, options, finder=finder)
    except InputError as problem:
        error = problem
    if error or options.rank_level:
        options = replace(options, label_col=(), label_pattern=LATER)
        with suppress(InputError):
            table = read_label_table(path, options, finder=finder)
    # A table of other things, such as the names of the classes, fits no image.
    if table and _fits_images(table, finder):
        return FoundTable(path, table, listing_of([table], options, finder), error)
    if error and (path.suffix.lower() in _UNREADABLE_SUFFIXES or _names_files(path, finder)):
        return FoundTable(path, None, Listing([]), error)
    return None


def _fits_images(table: LabelTable, finder: Finder) -> bool:
    if "image" not in table.columns:
        return any(map(finder.in_folder, table.frame[table.columns["group"]].unique()))
    cells = table.frame[table.columns["image"]].unique()
    if any(finder.matches(cell, table.path.parent) for cell in cells):
        return True
    return sum(map(finder.nearly_names, cells[:100])) > len(cells[:100]) / 2


def _names_files(path: Path, finder: Finder) -> bool:
    """Say whether most of a file's first rows name an image, wholly or in part."""
    rows = first_cells(path)
    naming = (any(not cell.isdigit() and finder.nearly_names(cell) for cell in row) for row in rows)
    return sum(naming) > len(rows) / 2
