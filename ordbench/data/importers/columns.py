"""Finds the image, label, group, split and fold columns of a label table."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ordbench.data import tables
from ordbench.data.image_files import is_image
from ordbench.data.importers.finder import Finder
from ordbench.data.importers.grouping import is_subject_column
from ordbench.data.importers.split_names import MOST_SPLIT_NAMES, unclear_splits
from ordbench.data.listing import SPLIT_NAMES, Labels, split_named, words_of
from ordbench.data.tables import bare_name
from ordbench.errors import InputError, several_readings, some

# Each role has tiers of usual names. A later tier counts only if the earlier ones match nothing.
USUAL_NAMES = {
    "image": (
        "image imagename imagepath imagefile img file filename filepath path",
        "imageid imgid idcode",
        "id name",
    ),
    "label": (
        "label grade level rank diagnosis class score target rating stage severity agegroup",
        "cls labelid classid decade",
    ),
    "group": ("group groupid patient patientid subject subjectid person personid userid",),
    "split": ("split set subset partition",),
    "fold": ("fold kfold cvfold foldid",),
}
REQUIRED = ("image", "label")
_HOT = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False, "": False}


@dataclass(frozen=True)
class LabelTable(tables.Table):
    path: Path
    columns: dict[str, int]
    """The position of each role's column."""
    warnings: Sequence[str]
    further: Sequence[Mapping[str, int]]
    """The columns of each further image or grade in a row."""
    clues: Mapping[str, Sequence[int]]
    """What may name a row's patient, and the columns whose first value does."""

    @property
    def has_several_images(self) -> bool:
        return len(self._used("image")) > 1

    @property
    def unused(self) -> list[int]:
        used = {index for role in self.columns for index in self._used(role)}
        return sorted(set(self.frame) - used.union(*self.clues.values()))

    def describe_columns(self) -> str:
        names = {r: [self.header[i] or "unnamed" for i in self._used(r)] for r in self.columns}
        return ", ".join(f"{role}: {' and '.join(names[role])}" for role in names)

    def _used(self, role: str) -> list[int]:
        return [*dict.fromkeys(c[role] for c in (self.columns, *self.further) if role in c)]


def read_label_table(
    path: Path,
    labels: Labels,
    *extra_columns: str,
    finder: Finder | None = None,
) -> LabelTable:
    """Read a label table. Each extra column is required, and its name becomes its role.

    Columns are found by their names. The cells decide only where no name does.
    """
    if not path.is_file():
        raise InputError(f"the label table {path} does not exist. Check the path after --labels.")

    def names_an_image(cell: str) -> bool:
        return finder is not None and finder.names_an_image(cell)

    def count_roles(cells: list[str]) -> int:
        return sum(bool(_matches(cells, role, labels)) for role in USUAL_NAMES)

    def is_data(cells: list[str]) -> bool:
        has_names = any(_matches(cells, role, Labels()) for role in REQUIRED)
        # A header may well have numbers, as a one-hot table has, and so may the images' names.
        texts = [cell for index, cell in enumerate(cells) if index == 0 or not cell.isdigit()]
        return not has_names and any(map(names_an_image, texts))

    table = tables.read_table(path, str(path), count_roles, one_row_per="image", is_data=is_data)
    place = f"{path}, line {table.header_line}"
    columns, warnings = find_columns(table.header, [*table.frame.iloc[0]], labels, place, ())
    if "image" not in columns:
        columns |= _image_column(table, columns.values(), names_an_image, place)
    if not columns.keys() & {"split", "fold"} and not extra_columns:
        columns |= _split_column(table, columns.values(), labels, place)
    if "label" not in columns and not labels.label_pattern:
        table, found = _label_column(table, columns.values(), labels.order)
        columns |= found
    if finder and not (labels.image or "group" in columns):
        columns = _with_folder_column(table, columns, finder)
    # A table with one row per patient names each patient's folder.
    absent = {"image"} - columns.keys() if "group" not in columns else set()
    absent |= {"label"} - columns.keys() if not labels.label_pattern else set()
    if absent == {"label"}:
        _refuse_numbered_columns(table, columns.values(), place)
    if absent:
        raise _no_column(place, min(absent), f"{min(absent)} column", table.header)
    if {"predicted", "lowest", "highest"} <= set(table.header) and not labels.label:
        warnings.append(
            f"{path.name} looks like the output of `predict`, and not like true labels."
        )
    names = [bare_name(cell) for cell in table.header]
    for name in extra_columns:
        if bare_name(name) not in names:
            raise InputError(f"{path} has no column {name}, so it is not this data set's table.")
        columns[name] = names.index(bare_name(name))
    further = _further_columns(table.header, columns, labels, place)
    read = LabelTable(
        **vars(table), path=path, columns=columns, warnings=warnings, further=further, clues={}
    )
    return read if "group" in columns else replace(read, clues=_clues(read))


def _further_columns(
    header: list[str], columns: Mapping[str, int], labels: Labels, place: str
) -> list[dict[str, int]]:
    """Pair each --image-col with its --label-col, or with several of them for --combine."""

    def position(role: str, name: str) -> int:
        asked = Labels(image=name) if role == "image" else Labels(label=name)
        return find_columns(header, [], asked, place, [role], [role])[0][role]

    if not (labels.more_images or labels.more_labels):
        return []
    images = [{"image": columns["image"]} if "image" in columns else {}]
    images += [{"image": position("image", name)} for name in labels.more_images]
    if not labels.more_labels:  # One grade holds for all images of the row.
        return images[1:]
    grades = [columns["label"], *(position("label", name) for name in labels.more_labels)]
    each, rest = divmod(len(grades), len(images))
    if rest or (each > 1 and not labels.combine):
        raise InputError(
            "give one --label-col for each --image-col. For several raters, give the same number "
            "for each, and --combine median."
        )
    return [images[n // each] | {"label": index} for n, index in enumerate(grades)][1:]


def _clues(table: LabelTable) -> dict[str, list[int]]:
    clues = {
        f"the column {table.header[index]!r}": [index]
        for index in table.unused
        if is_subject_column(table.header[index], table.frame[index].tolist())
    }
    if table.has_several_images:
        clues["the table's rows"] = [c["image"] for c in (table.columns, *table.further)]
    return clues


def _image_column(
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


def _with_folder_column(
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


def _split_column(
    table: tables.Table, taken: Collection[int], labels: Labels, place: str
) -> dict[str, int]:
    """Find a column that speaks of splits or folds. Refuse to guess at one such as is_test."""
    found = []
    for index in sorted(set(table.frame) - set(taken)) if not labels.splits_anew else ():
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
            told = replace(labels, splits={yes: split, no: "test" if split == "train" else "train"})
            raise unclear_splits(sizes, told, f"{name!r} values", ["--split-col", name])
    if found[1:]:
        readings = {f"by {table.header[i]!r}": [f"--{r}-col", table.header[i]] for r, i in found}
        raise several_readings(f"{place}: several columns may give the splits", readings)
    return dict(found)


def _is_a_mark(name: str) -> bool:
    """Tell is_test from test_result."""
    return all(word in ("is", "in", "for", "set") or split_named(word) for word in words_of(name))


def _refuse_numbered_columns(table: tables.Table, taken: Collection[int], place: str) -> None:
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
            "image, as under 'Any other layout' in docs/data.md. If each is one rater's grade, "
            "give each as --label-col, and --combine median."
        )
    flags = [*(word for name in names for word in ("--label-col", name)), "--combine", "median"]
    readings = {"the median of all": flags, f"{names[0]} alone": flags[:2]}
    raise several_readings(f"{problem} may be raters", readings)


def _label_column(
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


def _no_column(place: str, role: str, wanted: str, header: Sequence[str]) -> InputError:
    names = some([repr(name) for name in header], 30)
    return InputError(f"{place}: no {wanted} among {names}. Name one of these with --{role}-col.")


def find_columns(
    header: list[str],
    first_row: list[str],
    labels: Labels,
    place: str,
    required: Collection[str],
    roles: Collection[str] = USUAL_NAMES,
) -> tuple[dict[str, int], list[str]]:
    """Return the position of each role's column, and warnings for the user."""
    columns = {}
    for role in roles:
        if getattr(labels, f"{role}_pattern", None) or (role == "group" and labels.no_groups):
            continue
        matches = _matches(header, role, labels)
        if len(matches) > 1:
            names = " or ".join(repr(header[index]) for index in matches[:10])
            raise InputError(
                f"{place}: the {role} column could be {names}. Choose one with --{role}-col."
            )
        if matches:
            columns[role] = matches[0]
        elif (asked := getattr(labels, role)) is not None or role in required:
            wanted = f"{role} column" if asked is None else f"column {asked!r}"
            raise _no_column(place, role, wanted, header)
    if labels.split and labels.fold:
        raise InputError("--split-col and --fold-col are two protocols. Give one.")
    if "fold" in columns and "split" in columns:
        unused, used = ("split", "fold") if labels.fold else ("fold", "split")
        name = header[columns.pop(unused)]
        return columns, [f"Ignored the column {name!r} and used the {used}s. See --{unused}-col."]
    if "fold" in columns and first_row[columns["fold"]].lower() in SPLIT_NAMES:
        columns["split"] = columns.pop("fold")
    return columns, []


def _matches(header: list[str], role: str, labels: Labels) -> list[int]:
    asked = getattr(labels, role)
    if asked in header:
        return [index for index, name in enumerate(header) if name == asked]
    taken = {bare_name(name) for other in USUAL_NAMES if (name := getattr(labels, other))}
    usual = [set(tier.split()) - taken for tier in USUAL_NAMES[role]]
    for tier in usual if asked is None else [{bare_name(asked)}]:
        if matches := [index for index, name in enumerate(header) if bare_name(name) in tier]:
            return matches
    return []
