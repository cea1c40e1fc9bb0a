"""Writes `predict`'s table, and never over a file that is anything else."""

import re
from pathlib import Path

import pandas as pd

from ordbench.data.image_files import is_image
from ordbench.errors import InputError
from ordbench.files import write_atomically
from ordbench.reports.csv_files import as_csv

_HEADER = rb"(\xef\xbb\xbf)?image,rank,predicted,lowest,highest"
_HEADER += rb"(,((p|calibrated)_\d+|score|variance))*\r?\n"


def check_destination(file: Path) -> None:
    """Allow a new or empty file, or one of earlier grades to which no column was added."""
    if file.is_dir() or is_image(file.name):
        raise InputError(f"--out {file}: give the name of a CSV file.")
    if file.is_file():
        with file.open("rb") as existing:
            header = existing.readline(100_000)
        if header and not re.fullmatch(_HEADER, header):
            raise InputError(
                f"--out {file} exists, and holds something other than earlier grades. "
                "Name a new CSV file, or delete that one."
            )


def write_grades(file: Path, grades: pd.DataFrame) -> None:
    write_atomically(file, as_csv([[*grades.columns], *grades.itertuples(index=False)]).encode())
