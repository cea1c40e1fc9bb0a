"""Finding a label table's header, and the columns that matter in it."""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ordbench.data.importers.cells import Row, readings, whole
from ordbench.data.listing import SPLIT_NAMES, Labels
from ordbench.errors import InputError

# For each role, tiers of usual names: a later tier counts only if the earlier ones match nothing.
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
TITLE_ROWS = 20


@dataclass(frozen=True)
class Table:
    header: list[str]
    columns: dict[str, int]
    """Where each role's column is."""
    rows: Iterable[Row]
    """To be read once."""
    warnings: Sequence[str]

    def values(self, cells: list[str]) -> dict[str, str]:
        """A row's cell for each role."""
        if any(cells[len(self.header) :]):
            raise InputError("the row has more cells than the header")
        row = {role: cells[i] if i < len(cells) else "" for role, i in self.columns.items()}
        return row | {role: whole(row[role]) for role in ("group", "fold") if role in row}

    def require(self, name: str, path: Path) -> None:
        """Add a column that a named format needs, with its name as its role."""
        names = [bare_name(cell) for cell in self.header]
        if bare_name(name) not in names:
            raise InputError(f"{path} has no column {name}, so it is not this data set's table.")
        self.columns[name] = names.index(bare_name(name))


def read_table(path: Path, labels: Labels) -> Table:
    """The header is the first row that names the most roles, under any delimiter."""
    candidates = [
        (reading, position, row)
        for reading in readings(path)
        for position, row in enumerate(itertools.islice(reading(), TITLE_ROWS))
    ]
    if not candidates:
        raise InputError(f"{path} is empty. It needs a header and one row an image.")

    def likeness(cells: list[str]) -> tuple[int, int]:
        roles = sum(bool(_matches(cells, role, labels)) for role in USUAL_NAMES)
        return roles, sum(map(bool, cells))

    reading, position, (line, header) = max(candidates, key=lambda found: likeness(found[2][1]))
    body = (row for row in itertools.islice(reading(), position + 1, None) if row[1] != header)
    if (first := next(body, None)) is None:
        raise InputError(f"{path} has a header but no rows. It needs one row an image.")
    columns, warnings = find_columns(header, first[1], labels, f"{path}, line {line}", REQUIRED)
    return Table(header, columns, itertools.chain([first], body), warnings)


def find_columns(
    header: list[str], first: list[str], labels: Labels, place: str, required: Collection[str]
) -> tuple[dict[str, int], list[str]]:
    """Where each role's column is, and what to tell the user. `first` is a row under the header."""
    columns = {}
    for role in USUAL_NAMES:
        found, asked = _matches(header, role, labels), getattr(labels, role)
        if role == "group" and labels.group_pattern:
            continue
        if len(found) > 1:
            names = " or ".join(repr(header[index]) for index in found)
            raise InputError(
                f"{place}: the {role} column could be {names}. Choose one with --{role}-col."
            )
        if found:
            columns[role] = found[0]
        elif asked is not None or role in required:
            wanted = f"{role} column" if asked is None else f"column {asked!r}"
            raise InputError(
                f"{place}: no {wanted} among {', '.join(map(repr, header))}. "
                f"Name one of these with --{role}-col."
            )
    if labels.split and labels.fold:
        raise InputError("--split-col and --fold-col are two protocols. Give one.")
    if "fold" in columns and "split" in columns:
        unused, used = ("split", "fold") if labels.fold else ("fold", "split")
        name = header[columns.pop(unused)]
        return columns, [
            f"The column {name!r} is not used, as the {used}s are; see --{unused}-col."
        ]
    if "fold" in columns and "".join(first[columns["fold"] :][:1]).lower() in SPLIT_NAMES:
        columns["split"] = columns.pop("fold")
    return columns, []


def _matches(header: list[str], role: str, labels: Labels) -> list[int]:
    asked = getattr(labels, role)
    if asked in header:
        return [index for index, name in enumerate(header) if name == asked]
    taken = {bare_name(name) for other in USUAL_NAMES if (name := getattr(labels, other))}
    usual = [set(tier.split()) - taken for tier in USUAL_NAMES[role]]
    for tier in usual if asked is None else [{bare_name(asked)}]:
        if found := [index for index, name in enumerate(header) if bare_name(name) in tier]:
            return found
    return []


def bare_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
