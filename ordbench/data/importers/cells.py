"""A table's cells as text, however it was saved. Nothing is parsed, so that 007 stays 007."""

import codecs
import csv
import io
import zipfile
from collections.abc import Iterator
from pathlib import Path

from ordbench.errors import InputError

Row = tuple[int, list[str]]
"""A line number and that line's cells."""


def readings(path: Path) -> Iterator[list[Row]]:
    """Each way to read the file: one a delimiter, or one a worksheet. Empty rows are dropped."""
    if not path.is_file():
        raise InputError(f"the label table {path} does not exist. Check the path after --labels.")
    for rows in _sheets(path) if path.suffix.lower() == ".xlsx" else _delimited(path):
        stripped = [(line, [cell.strip() for cell in cells]) for line, cells in rows]
        yield [(line, cells) for line, cells in stripped if any(cells)]


def _delimited(path: Path) -> Iterator[list[Row]]:
    text = _decode(path.read_bytes())
    for delimiter in ",;\t|":
        reader = csv.reader(
            io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True
        )
        try:
            yield [(reader.line_num, cells) for cells in reader]
        except csv.Error as error:
            raise InputError(
                f"{path}, line {reader.line_num}: {error}. Look for a quote that is never closed."
            ) from None


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return content.decode("cp1252", errors="replace")  # What Excel calls plain CSV.


def _sheets(path: Path) -> Iterator[list[Row]]:
    import openpyxl

    try:
        workbook = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"cannot read {path} as a workbook: {error}. Save it again.") from None
    for sheet in workbook.worksheets:
        yield [
            (line, ["" if value is None else str(value) for value in values])
            for line, values in enumerate(sheet.iter_rows(values_only=True), 1)
        ]
