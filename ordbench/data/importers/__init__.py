"""One importer a source layout. Each lists images, labels, groups and splits."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ordbench.data.listing import Labels, Listing
from ordbench.errors import InputError, unknown
from ordbench.registry import Entry, Registry

FORMATS: Registry[Callable[[Path, Labels], Listing]] = Registry(
    "format",
    {
        "folders": Entry(f"{__name__}.folders:read", "A folder a rank, perhaps in split folders"),
        "table": Entry(f"{__name__}.table:read", "An image folder with a CSV, TSV or xlsx table"),
        "medmnist": Entry(f"{__name__}.medmnist:read", "A MedMNIST .npz file"),
    },
)
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")


def list_source(source: Path, labels: Labels, format_name: str | None = None) -> Listing:
    """List `source` in the named format, or in the one that it looks like."""
    if format_name is not None and format_name not in FORMATS.entries:
        raise InputError(f"--format: {unknown('format', format_name, FORMATS.entries)}")
    if not source.exists():
        raise InputError(f"{source} does not exist. Give a folder of images or a MedMNIST file.")
    if source.is_dir() and labels.table is None and format_name in (None, "table"):
        labels = replace(labels, table=_own_table(source))
    format_name = format_name or (
        "medmnist" if source.is_file() else "folders" if labels == Labels() else "table"
    )
    if format_name != "table" and labels != Labels():
        raise InputError(
            f"--labels and the column flags need an image folder and the table format, "
            f"but {source} is read as {format_name}."
        )
    return FORMATS.load(format_name)(source, labels)


def _own_table(folder: Path) -> Path | None:
    """A table called `labels` wins over rank folders, since only a table can name groups."""
    tables = [path for suffix in TABLE_SUFFIXES if (path := folder / f"labels{suffix}").is_file()]
    if len(tables) > 1:
        names = " and ".join(table.name for table in tables)
        raise InputError(f"{folder} holds {names}. Choose one with --labels.")
    return tables[0] if tables else None
