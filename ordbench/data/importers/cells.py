"""A table's cells as text, however it was saved. Nothing is parsed, so that 007 stays 007."""

import codecs
import csv
import io
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from ordbench.errors import InputError

Row = tuple[int, list[str]]
"""A line number and that line's cells."""
Reading = Callable[[], Iterator[Row]]
MOST_ROWS = 5_000_000
MOST_BYTES = 1_000_000_000
"""Also of a workbook's content, once unpacked."""


def readings(path: Path) -> list[Reading]:
    """Each way to read the file: one a delimiter, or one a worksheet. Empty rows are dropped."""
    if not path.is_file():
        raise InputError(f"the label table {path} does not exist. Check the path after --labels.")
    _require_at_most(path, path.stat().st_size, MOST_BYTES, "bytes")
    content = path.read_bytes()
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if content.startswith(b"PK\x03\x04") or path.suffix.lower() == ".xlsx":
        return [partial(_cleaned, sheet) for sheet in _sheets(path, content)]
    _require_at_most(path, max(content.count(b"\n"), content.count(b"\r")) - 1, MOST_ROWS, "rows")
    text = _decode(content)
    return [partial(_cleaned, partial(_delimited, path, text, mark)) for mark in ",;\t|"]


def _cleaned(reading: Callable[[], Iterable[Row]]) -> Iterator[Row]:
    for line, cells in reading():
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped


def _require_at_most(path: Path, number: int, most: int, unit: str) -> None:
    if number > most:
        raise InputError(f"{path} has more than {most:,} {unit}, the limit for a label table.")


def _delimited(path: Path, text: str, delimiter: str) -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            yield reader.line_num, cells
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


def _sheets(path: Path, content: bytes) -> list[Reading]:
    import openpyxl

    def damaged(error: Exception) -> InputError:
        return InputError(f"cannot read {path} as a workbook: {error}. Save it again.")

    def rows(name: str) -> Iterator[Row]:
        workbook[name].reset_dimensions()  # Some programs write a wrong one, which would cut rows.
        try:
            for line, values in enumerate(workbook[name].iter_rows(values_only=True), 1):
                _require_at_most(path, line - 1, MOST_ROWS, "rows")
                yield line, ["" if value is None else str(value) for value in values]
        except (zipfile.BadZipFile, SyntaxError) as error:
            raise damaged(error) from None

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        _require_at_most(path, unpacked, MOST_BYTES, "bytes when unpacked")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except InputError:
        raise
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, OSError) as error:
        raise damaged(error) from None
    return [partial(rows, sheet.title) for sheet in workbook.worksheets]


def whole(cell: str) -> str:
    """An id without the point that a spreadsheet or pandas may have added: 12 for 12.0."""
    return re.sub(r"^(\d+)\.0+$", r"\1", cell)
