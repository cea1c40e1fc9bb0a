"""Turns a table's file into rows of text, whatever its format."""

import csv
import gzip
import io
import itertools
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ordbench.data.listing import is_clutter
from ordbench.errors import InputError, some
from ordbench.text import decode_text

Row = tuple[int, list[str]]
"""A line number and that line's cells."""
Reading = Callable[[], Iterator[Row]]
MOST_ROWS = 5_000_000
MOST_BYTES = 1_000_000_000
_KINDS = ("csv", "tsv", "xlsx", "jsonl", "parquet")
TABLE_SUFFIXES = (*(f".{kind}" for kind in _KINDS), ".csv.zip", ".csv.gz")
BROKEN_ARCHIVE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError)


def open_bytes(source: Path | bytes) -> io.BufferedIOBase:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def table_name(path: Path) -> str:
    """Return a table's name without its extensions. It may hold dots, as in "a. Training"."""
    return re.sub(r"(?i)\.[a-z]+(\.zip|\.gz)?$", "", path.name)


def frame_as_csv(frame: pd.DataFrame) -> bytes:
    """Write a DataFrame as a table's file. An index with a name becomes a column."""
    levels = [level for level in frame.index.names if level not in (None, *frame.columns)]
    return frame.reset_index(levels).to_csv(index=False).encode()


def first_cells(path: Path) -> list[list[str]]:
    """Return the cells of a file's first rows, in the reading that finds the most."""
    found: list[list[list[str]]] = [[]]
    with suppress(InputError):
        for reading in readings(path, path.name):
            found.append(rows := [])
            with suppress(InputError):
                for _, cells in itertools.islice(reading(), 20):
                    rows += [[cell.strip() for cell in cells]] if any(cells) else []
    return max(found, key=lambda rows: sum(map(len, rows)))


def readings(source: Path | bytes, name: str = "the table") -> list[Reading]:
    """List the ways to read a file: one per delimiter, or one per worksheet."""
    with open_bytes(source) as file:
        check_limit(name, file.seek(0, io.SEEK_END), MOST_BYTES, "bytes")
        file.seek(0)
        content = _unpacked(file.read(), name)
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{name} is an old or encrypted Excel file. Save it as .xlsx or CSV.")
    if content.startswith(b"PK\x03\x04") or name.lower().endswith(".xlsx"):
        return _worksheets(content, name)
    if content.startswith(b"PAR1") or name.lower().endswith(".parquet"):
        return [_parquet(content, name).__iter__]
    check_limit(name, max(content.count(b"\n"), content.count(b"\r")) - 1, MOST_ROWS, "rows")
    text = decode_text(content)
    if re.match(r'\s*(\[\s*)?\{\s*"', text) or name.lower().endswith((".json", ".jsonl")):
        return [_json(text, name).__iter__]
    return [*(partial(_delimited, text, name, delimiter) for delimiter in ",;\t|"), Spaced(text)]


class Spaced:
    """Reads a list such as `my photo.png 2`, whose cells are set apart by spaces."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __call__(self) -> Iterator[Row]:
        # A name may hold spaces, so a number before it is a cell only if it counts the rows.
        starts = re.findall(r"(?m)^\s*(\S+)", self._text[:1000])[:3]
        is_numbered = starts in (["0", "1", "2"], ["1", "2", "3"])
        for line, text in enumerate(io.StringIO(self._text, newline=None), 1):
            number = text.split()[:1] if is_numbered else []
            rest = text.lstrip().removeprefix("".join(number))
            file = re.match(r"\s*+(.*?\.[a-zA-Z]\w{1,4})\s", rest)
            yield line, number + ([file[1], *rest[file.end() :].split()] if file else rest.split())


def check_limit(name: str, number: int, most: int, unit: str) -> None:
    if number > most:
        raise InputError(f"{name} has more than {most:,} {unit}, the limit for a table.")


def _unpacked(content: bytes, name: str) -> bytes:
    """Take a table out of a gzip file, or out of a zip file that is no workbook."""
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MOST_BYTES + 1)
        elif content.startswith(b"PK\x03\x04") and name.lower().endswith(".zip"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            paths = (path for path in archive.namelist() if not path.endswith("/"))
            files = [path for path in paths if not any(map(is_clutter, path.split("/")))]
            if len(files) != 1:
                held = some(files) or "nothing"
                raise InputError(f"{name} holds {held}. Unpack it, and give one table.")
            content = archive.open(files[0]).read(MOST_BYTES + 1)
    except BROKEN_ARCHIVE as error:
        raise InputError(f"cannot unpack {name}: {error}. Download it again.") from None
    check_limit(name, len(content), MOST_BYTES, "bytes when unpacked")
    return content


def _delimited(text: str, name: str, delimiter: str) -> Iterator[Row]:
    taken: list[str] = []

    def lines() -> Iterator[str]:
        for line in io.StringIO(f"{text}\n", newline=""):
            taken.append(line)
            yield line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            if any("\n" in cell or "\r" in cell for cell in cells):
                _check_line_breaks(taken, delimiter, len(cells))
            yield start, cells
            start += len(taken)
            taken.clear()
    except csv.Error:
        raise InputError(
            f"{name}, line {start}: a quote is never closed, or a cell is too long. Close the "
            "quote or remove it."
        ) from None


def _check_line_breaks(lines: Sequence[str], delimiter: str, width: int) -> None:
    """Raise csv.Error if a row runs over several lines because of a stray quote."""
    next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    if width > 1 and all(line.count(delimiter) == width - 1 for line in lines):
        raise csv.Error  # Each line is a whole row, and a second stray quote closed the first.


def _json(text: str, name: str) -> list[Row]:
    """Read JSON Lines, or one list of objects. Numbers stay as they are written."""
    is_list = text.lstrip().startswith("[")
    parts = [text] if is_list else io.StringIO(text, newline=None).read().split("\n")
    records: dict[int, Any] = {}
    for line, part in enumerate(parts, 1):
        try:
            if part.strip():
                records[line] = json.loads(part, parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{name}, line {line + getattr(error, 'lineno', 1) - 1} is not valid JSON. "
                "Give one object per line, or one list of objects."
            ) from None
    records = dict(enumerate(records[1], 1)) if is_list else records
    if odd := [line for line, record in records.items() if not isinstance(record, dict)]:
        raise InputError(f"{name}: entry {odd[0]} is no JSON object. Give one object per row.")
    return _rows(pd.json_normalize(list(records.values())), [0, *records])


def _parquet(content: bytes, name: str) -> list[Row]:
    try:
        file = pq.ParquetFile(pa.BufferReader(content))
        check_limit(name, file.metadata.num_rows, MOST_ROWS, "rows")
        frame = as_frame(file, name)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"cannot read {name} as Parquet: {error}. Save it again.") from None
    return _rows(frame, range(1, len(frame) + 2))


def as_frame(file: pq.ParquetFile, name: str, without: Collection[str] = ()) -> pd.DataFrame:
    """Read a Parquet file's columns but for binary ones, and stop as soon as it is too large."""
    leaves = [file.schema.column(index) for index in range(file.metadata.num_columns)]
    kept = [index for index, leaf in enumerate(leaves) if leaf.path.split(".")[0] not in without]
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    stored = [group.column(index).total_uncompressed_size for group in groups for index in kept]
    check_limit(name, sum(stored), MOST_BYTES, "bytes when unpacked")
    columns = [column for column in file.schema_arrow.names if column not in without]
    # A text that many rows repeat is stored once, so only reading in small batches shows the size.
    rows = min(128, MOST_BYTES // max([1, *stored]))
    size = 0
    for batch in file.iter_batches(rows, columns=columns):
        size += batch.nbytes
        check_limit(name, size, MOST_BYTES, "bytes when unpacked")
    table = file.read(columns).flatten()
    table = table.select([i for i, field in enumerate(table.schema) if field.type != pa.binary()])
    for index, field in enumerate(table.schema):
        if field.type == pa.float32():  # As a float64, its 0.7 would be 0.699999988.
            table = table.set_column(index, field.name, pc.cast(table[index], pa.string()))
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return frame


def _rows(frame: pd.DataFrame, lines: Sequence[int]) -> list[Row]:
    cells = frame.astype(object).where(frame.notna(), "").itertuples(index=False, name=None)
    rows = [[*map(str, row)] for row in (frame.columns, *cells)]
    return list(zip(lines, rows, strict=False))


def _worksheets(content: bytes, name: str) -> list[Reading]:
    import openpyxl

    def damaged(error: Exception) -> InputError:
        return InputError(f"cannot read {name} as a workbook: {error}. Save it again.")

    def rows(title: str) -> Iterator[Row]:
        workbook[title].reset_dimensions()  # Some programs write wrong ones, which would cut rows.
        try:
            for line, values in enumerate(workbook[title].iter_rows(values_only=True), 1):
                check_limit(name, line - 1, MOST_ROWS, "rows")
                yield line, ["" if value is None else str(value) for value in values]
        except (*BROKEN_ARCHIVE, SyntaxError) as error:
            raise damaged(error) from None

    try:
        unpacked = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist())
        check_limit(name, unpacked, MOST_BYTES, "bytes when unpacked")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
    except InputError:
        raise
    except (*BROKEN_ARCHIVE, KeyError, ValueError, SyntaxError) as error:
        raise damaged(error) from None
    return [partial(rows, sheet.title) for sheet in workbook.worksheets]
