"""Finding a label table's header, and the columns that matter in it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ordbench.data.importers.cells import Row, readings
from ordbench.data.listing import Labels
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
    ),
    "group": ("group groupid patient patientid subject subjectid person personid userid",),
    "split": ("split set subset partition",),
}
REQUIRED = ("image", "label")
TITLE_ROWS = 20


@dataclass(frozen=True)
class Table:
    header: list[str]
    columns: dict[str, int]
    """Where each role's column is."""
    rows: list[Row]


def read_table(path: Path, labels: Labels) -> Table:
    """The header is the first row that names the most roles, under any delimiter."""
    candidates = [
        (rows, position)
        for rows in readings(path)
        for position in range(min(len(rows), TITLE_ROWS))
    ]
    if not candidates:
        raise InputError(f"{path} is empty. It needs a header and one row an image.")

    def likeness(candidate: tuple[list[Row], int]) -> tuple[int, int]:
        cells = candidate[0][candidate[1]][1]
        return sum(bool(_matches(cells, role, labels)) for role in USUAL_NAMES), sum(
            map(bool, cells)
        )

    rows, position = max(candidates, key=likeness)
    line, header = rows[position]
    columns = {}
    for role in USUAL_NAMES:
        found = _matches(header, role, labels)
        asked = getattr(labels, role)
        if len(found) > 1:
            names = " or ".join(repr(header[index]) for index in found)
            raise InputError(
                f"{path}, line {line}: the {role} column could be {names}. "
                f"Choose one with --{role}-col."
            )
        if found:
            columns[role] = found[0]
        elif asked is not None or role in REQUIRED:
            wanted = f"{role} column" if asked is None else f"column {asked!r}"
            raise InputError(
                f"{path}, line {line}: no {wanted} among {', '.join(map(repr, header))}. "
                f"Name one of these with --{role}-col."
            )
    body = [row for row in rows[position + 1 :] if row[1] != header]
    if not body:
        raise InputError(f"{path} has a header but no rows. It needs one row an image.")
    return Table(header, columns, body)


def _matches(header: list[str], role: str, labels: Labels) -> list[int]:
    asked = getattr(labels, role)
    if asked in header:
        return [index for index, name in enumerate(header) if name == asked]
    taken = {_fold(name) for other in USUAL_NAMES if (name := getattr(labels, other))}
    usual = [set(tier.split()) - taken for tier in USUAL_NAMES[role]]
    for tier in usual if asked is None else [{_fold(asked)}]:
        if found := [index for index, name in enumerate(header) if _fold(name) in tier]:
            return found
    return []


def _fold(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
