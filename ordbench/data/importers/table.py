"""An image folder with a label table."""

from collections.abc import Mapping
from pathlib import Path

from ordbench.data.importers.collector import Collector
from ordbench.data.importers.columns import read_table
from ordbench.data.listing import SPLIT_NAMES, Labels, Listing, Split
from ordbench.errors import InputError, some, unknown


def read(source: Path, labels: Labels) -> Listing:
    if labels.table is None:
        raise InputError(f"{source} holds no labels.csv. Name the label table with --labels.")
    table, found = read_table(labels.table, labels), Collector(source, labels.table.parent)
    for line, cells in table.rows:
        with found.row(labels.table, line):
            row = table.values(cells)
            image = found.find(row["image"])
            # Without a column for them, split folders still say what the user meant.
            split = split_of(row, SPLIT_NAMES.get(image.partition("/")[0].lower()))
            found.add(image, row["label"], row.get("group"), split, row.get("fold"))

    warnings = list(table.warnings)
    used = table.columns.values()
    unused = [repr(name) for index, name in enumerate(table.header) if name and index not in used]
    if unused and "group" not in table.columns and labels.group_pattern is None:
        warnings.append(
            f"If one of the columns {some(unused)} names a patient or subject, "
            "pass it as --group-col, or splits may part a group."
        )
    roles = ", ".join(f"{role}: {table.header[index]}" for role, index in table.columns.items())
    return found.listing(f"{labels.table.name} ({roles})", *warnings)


def split_of(row: Mapping[str, str], otherwise: Split | None) -> Split | None:
    if "split" not in row:
        return None if "fold" in row else otherwise
    if row["split"].lower() not in SPLIT_NAMES:
        raise InputError(unknown("split", row["split"], ("train", "val", "test")))
    return SPLIT_NAMES[row["split"].lower()]
