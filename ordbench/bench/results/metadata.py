"""Joins a table of facts about the images to a sweep's test images, for `report --by`."""

import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TypeAlias

import pandas as pd

from ordbench.data.building.groups import plain_spelling
from ordbench.data.building.ranks import as_number
from ordbench.data.image_names import NameIndex, folded
from ordbench.data.importers.label_tables.columns import require_column
from ordbench.data.listing import SPLIT_NAMES, Split, split_named
from ordbench.data.table_files import BROKEN_ARCHIVE, frame_as_csv
from ordbench.data.tables import MISSING, Table, bare_name, clean_id, read_table
from ordbench.errors import InputError, some, unknown
from ordbench.files import user_path
from ordbench.reports.results import Results, Scored, Task, by_key

MOST_LEVELS = 30
Metadata: TypeAlias = str | Path | pd.DataFrame


def with_levels(
    results: Results, metadata: Metadata, by: Sequence[str], image_col: str | None = None
) -> Results:
    """Give each task's test images their levels in the columns `by`."""
    name, table = _read(metadata, by)
    place = f"{name}, line {table.header_line}"
    named_in = require_column(
        table.header, "image", {"image": image_col} if image_col else {}, place
    )
    columns = {table.header[index]: index for index in (_column(table, c, place) for c in by)}
    cells: Mapping[int, str] = table.frame[named_in].to_dict()
    splits = _row_splits(metadata, table)
    tasks, caveats, examples = [], list(results.caveats), []
    for task in results.tasks:
        images = _scored_images(task, "test")
        examples += images[:2]
        # A row that fits a validation image as well may be about that one.
        rivals = [] if task.on_cohort else _scored_images(task, "val")
        matched = _lines_by_image(dict.fromkeys([*images, *rivals]), cells, splits, name)
        if lines := {image: matched[image] for image in images if image in matched}:
            levels = {
                c: _levels(lines, table.frame[i], f"{name}, column {c}") for c, i in columns.items()
            }
            task = replace(task, image_levels=levels)
        else:
            caveats.append(f"{task.name} has no subgroups, as the table names none of its images.")
        tasks.append(task)
    if not any(task.image_levels for task in tasks):
        raise InputError(
            f"{name} names none of the test images. It has {some([*cells.values()], 2)}, and their "
            f"ids are like {some(examples, 2) or '(no run is finished)'}. Give --metadata the "
            "table of the test images, or check --image-col."
        )
    return replace(results, tasks=tasks, caveats=caveats)


def _read(metadata: Metadata, by: Sequence[str]) -> tuple[str, Table]:
    """Read a table's file, the labels.csv in a zip file or folder, or a DataFrame."""
    source: Path | bytes
    if isinstance(metadata, pd.DataFrame):
        name, source = "the DataFrame", frame_as_csv(metadata)
    else:
        path = user_path(metadata)
        source = path = path / "labels.csv" if path.is_dir() else path
        name = str(path)
        if not path.is_file():
            raise InputError(f"--metadata: the table {path} does not exist. Check the path.")
        if path.suffix.lower() == ".zip":
            source = _labels_in_zip(path)
    wanted = {"image", *map(bare_name, by)}

    def count_known(cells: list[str]) -> int:
        return len(wanted.intersection(map(bare_name, cells)))

    table = read_table(source, name, count_known, one_row_per="image")
    if table.too_wide:
        raise InputError(f"{name}, line {min(table.too_wide)}: has more cells than the header.")
    return name, table


def _labels_in_zip(path: Path) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            (name,) = (n for n in archive.namelist() if PurePosixPath(n).name == "labels.csv")
            return archive.read(name)
    except (*BROKEN_ARCHIVE, ValueError):
        raise InputError(f"--metadata: {path} is no zip file with one labels.csv.") from None


def _column(table: Table, asked: str, place: str) -> int:
    exact = [index for index, name in enumerate(table.header) if name == asked]
    alike = [i for i, name in enumerate(table.header) if bare_name(name) == bare_name(asked)]
    if len(matches := exact or alike) > 1:
        raise InputError(f"{place}: several columns are named {asked!r}. Rename all but one.")
    if not matches:
        raise InputError(f"--by: in {place}: {unknown('column', asked, table.header)}")
    return matches[0]


def _scored_images(task: Task, split: Scored) -> list[str]:
    runs = (
        next((r for m in task.methods for r in m.finished(f) if r.test), None) for f in task.folds
    )
    found = (run.predictions(split) for run in runs if run)
    return list(dict.fromkeys(image for part in found if part for image in part.image))


def _row_splits(metadata: Metadata, table: Table) -> dict[int, Split | None]:
    """Find the split that each row is about: by its column `split`, or by the table's own name."""
    of_table = None
    if not isinstance(metadata, pd.DataFrame):
        path = user_path(metadata).absolute()
        of_table = split_named(path.stem) or SPLIT_NAMES.get(path.parent.name.lower())
    columns = [i for i, name in enumerate(table.header) if bare_name(name) == "split"]
    cells = table.frame[columns[0]].to_dict() if columns else dict.fromkeys(table.frame.index, "")
    return {line: split_named(cell) or of_table for line, cell in cells.items()}


def _lines_by_image(
    images: Iterable[str], cells: Mapping[int, str], splits: Mapping[int, Split | None], name: str
) -> dict[str, list[int]]:
    """Find each image's rows. A row about one split fits no image in another split's folder."""
    by_cell = by_key((cell, line) for line, cell in cells.items())
    index = NameIndex((clean_id(cell), line) for line, cell in cells.items())

    def lines_of(image: str) -> list[int]:
        folders = {split_named(folder) for folder in folded(image).split("/")[:-1]} - {None}
        return index.matches(image, lambda line: not folders or splits[line] in (None, *folders))

    lines = {}
    claimed: dict[int, str] = {}
    for image in images:
        if exact := by_cell.get(image):
            lines[image] = exact
        elif found := lines_of(image):
            lines[image] = found
            if (other := claimed.setdefault(found[0], image)) != image:
                raise InputError(
                    f"{name}, line {found[0]}: {cells[found[0]]!r} could be {other} or {image}. "
                    "Give --metadata a table with the images' folders and extensions."
                )
    return lines


def _levels(lines: Mapping[str, Sequence[int]], column: pd.Series, place: str) -> dict[str, str]:
    """Return the images' levels, sorted by level. Case and spacing make no other level."""
    cells = column.to_dict()
    spellings: dict[str, str] = {}
    levels: dict[str, str] = {}
    for image, found in lines.items():
        texts = (clean_id(cells[line]) for line in found if cells[line].lower() not in MISSING)
        values = {spellings.setdefault(plain_spelling(text), text) for text in texts}
        if len(values) > 1:
            raise InputError(f"{place}: lines {some(found)} give {image} different values.")
        if values:
            levels[image] = values.pop()
    if len(spellings) > MOST_LEVELS:
        raise InputError(
            f"{place}: has {len(spellings):,} levels, such as {some([*spellings.values()])}, and "
            f"at most {MOST_LEVELS} are compared. Add a column that groups them."
        )
    if not levels:
        raise InputError(f"{place}: is empty for every test image.")
    return dict(sorted(levels.items(), key=lambda pair: (as_number(pair[1]) or 0, pair[1])))
