"""Finding a named data set's label files."""

from pathlib import Path

from ordbench.data.listing import Labels
from ordbench.errors import InputError


def label_folder(source: Path, labels: Labels) -> Path:
    """--labels may name one of the label files, or their folder."""
    if labels.table is None:
        return source
    if not labels.table.exists():
        raise InputError(f"{labels.table} does not exist. Check the path after --labels.")
    return labels.table if labels.table.is_dir() else labels.table.parent


def find_file(folder: Path, name: str) -> Path | None:
    """Archives unpack into folders of their own, so two levels down count too."""
    found = (path for depth in range(3) for path in sorted(folder.glob("*/" * depth + name)))
    return next((path for path in found if path.is_file()), None)


def label_file(source: Path, labels: Labels, name: str) -> Path:
    """The one that --labels names, or else the one called `name`."""
    folder = label_folder(source, labels)
    if labels.table and labels.table.is_file():
        return labels.table
    if found := find_file(folder, name):
        return found
    raise InputError(f"{folder} holds no {name}. Say where it is with --labels.")
