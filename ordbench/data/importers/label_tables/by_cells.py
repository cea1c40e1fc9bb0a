"""Finds a label table's columns by their cells, where no usual name fits."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from ordbench.data import tables
from ordbench.data.image_files import is_image
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.importers.split_names import MOST_SPLIT_NAMES, unclear_splits
from ordbench.data.listing import split_named, words_of
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, several_readings, some

_HOT = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


def image_column(
    table: tables.Table,
    taken: Collection[int],
    names_an_image: Callable[[str], bool],
    place: str,
) -> dict[str, int]:
    """Find the one column whose first cells name images."""
    found: dict[bool, list[int]] = {False: [], True: []}
    for index in sorted(set(table.frame) - set(taken)):
        cells = table.frame[index].iloc[:100].tolist()
        distinct = set(cells) - {""}
        if sum(map(names_an_image, distinct)) > max(len(distinct) / 2, len(cells) / 10):
            found[all(cell.isdigit() for cell in distinct)].append(index)
    # Numbers under a header may count the rows, or the patients.
    fitting = found[False] or ([] if table.has_header else [i for i in found[True] if i == 0])
    if fitting[1:] and all(any(map(is_image, table.frame[i].iloc[:100])) for i in fitting):
        names = [table.header[index] for index in fitting]
        raise InputError(
            f"{place}: the columns {some([*map(repr, names)])} all name images. Give each one that "
            "you want as --image-col, followed by its --label-col."
        )
    return {"image": fitting[0]} if len(fitting) == 1 else {}


def with_folder_column(
    table: tables.Table, columns: dict[str, int], finder: Finder
) -> dict[str, int]:
    """Take a column for the patients if it names each folder once, and no column names images."""
    frame = table.frame
    if "image" in columns and any(map(finder.nearly_names, frame[columns["image"]].iloc[:100])):
        return columns
    if "label" in columns and frame[columns["label"]].is_unique:
        return columns  # It lists the classes.
    others = {role: index for role, index in columns.items() if role != "image"}
    for index in sorted(set(frame) - set(others.values())):
        cells = frame[index].iloc[:100]
        if cells.is_unique and sum(bool(finder.in_folder(cell)) for cell in cells) > len(cells) / 2:
            return others | {"group": index}
    return columns


def split_column(
    table: tables.Table, taken: Collection[int], options: ImportOptions, place: str
) -> dict[str, int]:
    """Find a column that speaks of splits or folds. Refuse to guess at one such as is_test."""
    found = []
    for index in sorted(set(table.frame) - set(taken)) if not options.splits_anew else ():
        name, counts = table.header[index], table.frame[index].value_counts()
        if not 1 < len(counts := counts[counts > 0]) <= MOST_SPLIT_NAMES:
            continue
        sizes = {str(cell): int(number) for cell, number in counts.items()}
        if "fold" in words_of(name):
            found.append(("fold", index))
        elif "split" in words_of(name) or (len(sizes) <= 4 and any(map(split_named, sizes))):
            found.append(("split", index))
        elif (split := split_named(name)) and len(sizes) == 2 and _is_a_mark(name):
            no, yes = sorted(sizes, key=lambda cell: cell.lower() in ("1", "1.0", "true", "yes"))
            other = "test" if split == "train" else "train"
            told = replace(options, splits=[f"{yes}={split}", f"{no}={other}"])
            raise unclear_splits(sizes, told, f"{name!r} values", ["--split-col", name])
    if found[1:]:
        readings = {f"by {table.header[i]!r}": [f"--{r}-col", table.header[i]] for r, i in found}
        raise several_readings(f"{place}: several columns may give the splits", readings)
    return dict(found)


def _is_a_mark(name: str) -> bool:
    """Tell is_test from test_result."""
    return all(word in ("is", "in", "for", "set") or split_named(word) for word in words_of(name))


def refuse_numbered_columns(table: tables.Table, taken: Collection[int], place: str) -> None:
    """Explain columns such as rater_1 and rater_2, of which none alone is the label."""
    free = [i for i in table.frame if i not in taken and table.has_header]
    stems = {i: re.sub(r"(\d+|(?<=[\W_])[a-zA-Z])$", "", table.header[i]) for i in free}
    alike = [i for i in free if stems[i] and [*stems.values()].count(stems[i]) > 1]
    alike = [i for i in alike if stems[i] == stems[alike[0]]]
    if not (names := [table.header[index] for index in alike]):
        return
    problem = f"{place}: no label column, but the columns {some([*map(repr, names)])}"
    if re.search("(?i)votes|count|^n_", names[0]):
        raise InputError(
            f"{problem} seem to count the votes for each grade. Turn them into one grade for each "
            "image, as under 'Any other layout' in docs/guides/import.md. "
            "If each is one rater's grade, "
            "give each as --label-col, and --combine median."
        )
    flags = [*(word for name in names for word in ("--label-col", name)), "--combine", "median"]
    readings = {"the median of all": flags, f"{names[0]} alone": flags[:2]}
    raise several_readings(f"{problem} may be raters", readings)


def label_column(
    table: tables.Table, taken: Collection[int], order: Sequence[str] | None
) -> tuple[tables.Table, dict[str, int]]:
    """Take a list's only other column, or else make a column from one-hot columns."""
    frame = table.frame
    free = [index for index in frame if index not in taken]
    if not table.has_header:
        free = [index for index in free if any(frame[index].unique())]
        free = [index for index in free if not _counts_rows(frame[index].tolist())] or free
        return table, {"label": free[0]} if len(free) == 1 else {}
    binary = [i for i in free if all(text.lower() in _HOT for text in frame[i].unique())]
    classes = [
        i for i in binary if table.header[i].casefold() in map(str.casefold, order or ())
    ] or binary
    hot = np.array([[_HOT[text.lower()] for text in frame[i]] for i in classes]).T
    if len(classes) < 2 or (hot.sum(1) == 1).mean() < 0.5 or (hot.sum(1) > 1).mean() > 0.1:
        return table, {}
    names = np.array(table.header, object)[classes]
    frame = frame.copy()
    frame[len(table.header)] = np.where(hot.sum(1) == 1, names[hot.argmax(1)], "")
    header = [*table.header, f"one of {some(list(names), 10)}"]
    return replace(table, header=header, frame=frame), {"label": len(table.header)}


def _counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(start + n) for n in range(len(cells))] for start in (0, 1))
