"""Adience's aligned faces, in eight age groups and five given folds."""

import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.cells import whole
from ordbench.data.importers.collector import Collector
from ordbench.data.importers.columns import read_table
from ordbench.data.importers.named import label_file, label_folder
from ordbench.data.listing import Labels, Listing
from ordbench.errors import count, some

AGES = ((0, 2), (4, 6), (8, 12), (15, 20), (25, 32), (38, 43), (48, 53), (60, 100))
FOLDS = 5
_COLUMNS = Labels(image="original_image", label="age", group="user_id")


def read(source: Path, labels: Labels) -> Listing:
    folder = Labels(label_folder(source, labels))
    found, others = Collector(source, source), Counter[str]()
    for fold in range(FOLDS):
        path = label_file(source, folder, f"fold_{fold}_data.txt")
        table = read_table(path, _COLUMNS)
        table.require("face_id", path)
        for line, cells in table.rows:
            with found.row(path, line):
                row = table.values(cells)
                name = (
                    f"{row['group']}/landmark_aligned_face.{whole(row['face_id'])}.{row['image']}"
                )
                if ages := _age_group(row["label"], labels.map_ages):
                    found.add(found.find(name), str(ages), row["group"], fold=str(fold))
                else:
                    others[row["label"] or "empty"] += 1
                    found.matches(name)

    warnings = []
    if others:
        examples = some([f"{age} × {number:,}" for age, number in others.most_common()], 8)
        hint = "" if labels.map_ages else " --map-ages keeps those that lie inside a group."
        rows = count(others.total(), "row")
        warnings.append(f"Left out {rows} outside the eight age groups: {examples}.{hint}")
    listing = found.listing("fold_0_data.txt to fold_4_data.txt", *warnings)
    return replace(listing, order=[str(ages) for ages in AGES])


def _age_group(text: str, inside: bool) -> tuple[int, int] | None:
    """The group that `text` spells, or with `inside` also one that holds its age or range."""
    found = re.fullmatch(r"(\d{1,3})|\(\s*(\d{1,3}),\s*(\d{1,3})\s*\)", text)
    if found is None:
        return None
    first, last = (int(found[1] or found[end]) for end in (2, 3))
    for low, high in AGES:
        if (first, last) == (low, high) or (inside and low <= first <= last <= high):
            return low, high
    return None
