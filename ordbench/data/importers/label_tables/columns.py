"""Finds the image, label, group, split and fold columns of a label table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ordbench.data import tables
from ordbench.data.importers.grouping import is_subject_column
from ordbench.data.importers.label_tables import by_cells
from ordbench.data.importers.label_tables.finder import Finder
from ordbench.data.listing import SPLIT_NAMES
from ordbench.data.options import ImportOptions
from ordbench.data.tables import bare_name
from ordbench.errors import InputError, some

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
    options: ImportOptions,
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
        return sum(bool(_matches(cells, role, options.columns)) for role in USUAL_NAMES)

    def is_data(cells: list[str]) -> bool:
        has_names = any(_matches(cells, role, {}) for role in REQUIRED)
        # A header may well have numbers, as a one-hot table has, and so may the images' names.
        texts = [cell for index, cell in enumerate(cells) if index == 0 or not cell.isdigit()]
        return not has_names and any(map(names_an_image, texts))

    table = tables.read_table(path, str(path), count_roles, one_row_per="image", is_data=is_data)
    place = f"{path}, line {table.header_line}"
    columns, warnings = find_columns(table.header, [*table.frame.iloc[0]], options, place, ())
    if "image" not in columns:
        columns |= by_cells.image_column(table, columns.values(), names_an_image, place)
    if not columns.keys() & {"split", "fold"} and not extra_columns:
        columns |= by_cells.split_column(table, columns.values(), options, place)
    if "label" not in columns and not options.label_pattern:
        table, found = by_cells.label_column(table, columns.values(), options.order)
        columns |= found
    if finder and not (options.image_col or "group" in columns):
        columns = by_cells.with_folder_column(table, columns, finder)
    # A table with one row per patient names each patient's folder.
    absent = {"image"} - columns.keys() if "group" not in columns else set()
    absent |= {"label"} - columns.keys() if not options.label_pattern else set()
    if absent == {"label"}:
        by_cells.refuse_numbered_columns(table, columns.values(), place)
    if absent:
        raise _no_column(place, min(absent), f"{min(absent)} column", table.header)
    if {"predicted", "lowest", "highest"} <= set(table.header) and not options.label_col:
        warnings.append(
            f"{path.name} looks like the output of `predict`, and not like true labels."
        )
    names = [bare_name(cell) for cell in table.header]
    for name in extra_columns:
        if bare_name(name) not in names:
            raise InputError(f"{path} has no column {name}, so it is not this data set's table.")
        columns[name] = names.index(bare_name(name))
    further = _further_columns(table.header, columns, options, place)
    read = LabelTable(
        **vars(table), path=path, columns=columns, warnings=warnings, further=further, clues={}
    )
    return read if "group" in columns else replace(read, clues=_clues(read))


def _further_columns(
    header: list[str], columns: Mapping[str, int], options: ImportOptions, place: str
) -> list[dict[str, int]]:
    """Pair each --image-col with its --label-col, or with several of them for --combine."""

    def position(role: str, name: str) -> int:
        return require_column(header, role, {role: name}, place)

    if not (options.image_col[1:] or options.label_col[1:]):
        return []
    images = [{"image": columns["image"]} if "image" in columns else {}]
    images += [{"image": position("image", name)} for name in options.image_col[1:]]
    if not options.label_col[1:]:  # One grade holds for all images of the row.
        return images[1:]
    grades = [columns["label"], *(position("label", name) for name in options.label_col[1:])]
    each, rest = divmod(len(grades), len(images))
    if rest or (each > 1 and not options.combine):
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


def _no_column(place: str, role: str, wanted: str, header: Sequence[str]) -> InputError:
    names = some([repr(name) for name in header], 30)
    return InputError(f"{place}: no {wanted} among {names}. Name one of these with --{role}-col.")


def find_columns(
    header: list[str],
    first_row: list[str],
    options: ImportOptions,
    place: str,
    required: Collection[str],
    roles: Collection[str] = USUAL_NAMES,
) -> tuple[dict[str, int], list[str]]:
    """Return the position of each role's column, and warnings for the user."""
    columns = {}
    asked = options.columns
    given_otherwise = {
        "label": options.label_pattern,
        "group": options.group_pattern or options.no_groups,
    }
    for role in roles:
        is_wanted = role in required or role in asked or _matches(header, role, asked)
        if is_wanted and not given_otherwise.get(role):
            columns[role] = require_column(header, role, asked, place)
    if "fold" in columns and "split" in columns:
        unused, used = ("split", "fold") if options.fold_col else ("fold", "split")
        name = header[columns.pop(unused)]
        return columns, [f"Ignored the column {name!r} and used the {used}s. See --{unused}-col."]
    if "fold" in columns and first_row[columns["fold"]].lower() in SPLIT_NAMES:
        columns["split"] = columns.pop("fold")
    return columns, []


def require_column(header: list[str], role: str, asked: Mapping[str, str], place: str) -> int:
    """Return the position of a role's only column. `asked` has the names that the user gave."""
    matches = _matches(header, role, asked)
    if len(matches) > 1:
        names = " or ".join(repr(header[index]) for index in matches[:10])
        raise InputError(
            f"{place}: the {role} column could be {names}. Choose one with --{role}-col."
        )
    if not matches:
        wanted = f"column {asked[role]!r}" if role in asked else f"{role} column"
        raise _no_column(place, role, wanted, header)
    return matches[0]


def _matches(header: list[str], role: str, asked: Mapping[str, str]) -> list[int]:
    if asked.get(role) in header:
        return [index for index, name in enumerate(header) if name == asked[role]]
    taken = set(map(bare_name, asked.values()))
    usual = [set(tier.split()) - taken for tier in USUAL_NAMES[role]]
    for tier in [{bare_name(asked[role])}] if role in asked else usual:
        if matches := [index for index, name in enumerate(header) if bare_name(name) in tier]:
            return matches
    return []
