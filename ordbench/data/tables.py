"""Finds the header and the rows of a table of labels or results, however it was saved."""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ordbench.data.table_files import Reading, Row, Spaced, open_bytes, readings
from ordbench.errors import InputError

CountKnown = Callable[[list[str]], int]
IsData = Callable[[list[str]], bool]
TITLE_ROWS = 20
MISSING = {"", "na", "n/a", "#n/a", "nan", "null"}
"""The cells, in lower case, that stand for no value."""


@dataclass(frozen=True)
class Table:
    """The cells under a header, as text without outer spaces, so that 007 stays 007."""

    header: list[str]
    header_line: int
    has_header: bool
    """Without a header, the columns are called 1, 2 and so on."""
    frame: pd.DataFrame
    """Categorical columns numbered from 0, and indexed by line number."""
    too_wide: Collection[int]
    """The lines that have more cells than the header."""


def read_table(
    source: Path | bytes,
    name: str,
    count_known: CountKnown,
    one_row_per: str,
    large: bool = False,
    is_data: IsData = lambda cells: False,
) -> Table:
    """Find the header and read the rows under it, leaving out empty rows and repeated headers.

    The header is the first row in which `count_known` finds the most expected names. If `is_data`
    holds for that row, there is none. Messages call the table `name`. With `large`, a tidy CSV
    file may exceed the limits on size.
    """
    table = _read_tidy(source, count_known) if large else None
    table = table or _read_any(readings(source, name), count_known, is_data)
    if table is None:
        raise InputError(f"{name} is empty. It needs a header and one row per {one_row_per}.")
    frame = table.frame
    # Files that were joined end to end repeat their header.
    empty = [""] * len(table.header)
    for unwanted in (table.header, empty) if table.has_header else ():
        matches = np.all([frame[index] == text for index, text in enumerate(unwanted)], axis=0)
        if matches.any():
            frame = frame[~matches | frame.index.isin(table.too_wide)]
    if frame.empty:
        raise InputError(f"{name} has a header but no rows. It needs one row per {one_row_per}.")
    return replace(table, frame=frame)


def bare_name(name: str) -> str:
    """Remove case, spaces and punctuation from a column's name, unless nothing would be left."""
    return re.sub(r"[\W_]", "", name.casefold()) or name


def clean_id(cell: str) -> str:
    """Turn 12.0, as a spreadsheet or pandas may write an id, back into 12."""
    return re.sub(r"^(\d+)\.0+$", r"\1", cell)


def _read_tidy(source: Path | bytes, count_known: CountKnown) -> Table | None:
    """Read millions of rows in seconds, if they are comma-separated UTF-8 under a first line."""
    try:
        with open_bytes(source) as file:
            header = pyarrow.csv.read_csv(pa.BufferReader(file.readline(1 << 20))).column_names
            if count_known(header) < 3 or header[0].lstrip().startswith(("{", "[")):
                return None
            names = [str(index) for index in range(len(header))]
            categorical = pa.dictionary(pa.int32(), pa.string())
            file.seek(0)
            columns = pyarrow.csv.read_csv(
                file,
                pyarrow.csv.ReadOptions(column_names=names, skip_rows=1, block_size=1 << 24),
                pyarrow.csv.ParseOptions(ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, categorical)),
            ).columns
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    texts = (text for column in columns for part in column.chunks for text in part.dictionary)
    if any(re.search("[\r\n]", text.as_py()) for text in texts):
        return None  # A quote may never be closed, which Arrow does not notice.
    stripped = [column.to_pandas().map(str.strip).astype("category") for column in columns]
    if any(text.startswith('"') for column in stripped for text in column.cat.categories):
        return None  # Arrow takes a quote after a space for text.
    frame = pd.DataFrame(dict(enumerate(stripped)))
    frame.index += 2
    return Table([name.strip() for name in header], 1, True, frame, too_wide=())


def _read_any(ways: list[Reading], count_known: CountKnown, is_data: IsData) -> Table | None:
    candidates = [(way, *row) for way in ways for row in _first_rows(way)]
    if any(cells[1:] for way, _, cells in candidates if not isinstance(way, Spaced)):
        candidates = [row for row in candidates if not isinstance(row[0], Spaced)]
    if not candidates:
        next(_tidied(ways[0]), None)  # If the file is not empty, this raises what is wrong.
        return None
    way, header_line, header = max(
        candidates, key=lambda row: (count_known(row[2]), sum(map(bool, row[2])))
    )
    width = len(header)
    if not (has_header := not is_data(header)):
        header_line, header = 0, [str(number + 1) for number in range(width)]
    rows = {}
    too_wide = set()
    for line, cells in _tidied(way):
        if line > header_line:
            rows[line] = (*cells, *[""] * (width - len(cells)))[:width]
            if any(cells[width:]):
                too_wide.add(line)
    columns = {i: pd.Categorical([cells[i] for cells in rows.values()]) for i in range(width)}
    frame = pd.DataFrame(columns, index=list(rows))
    return Table(header, max(header_line, 1), has_header, frame, too_wide)


def _first_rows(reading: Reading) -> Iterator[Row]:
    with suppress(InputError):  # It is raised again if this turns out to be the right reading.
        yield from itertools.islice(_tidied(reading), TITLE_ROWS)


def _tidied(reading: Reading) -> Iterator[Row]:
    for line, cells in reading():
        if any(stripped := [cell.strip() for cell in cells]):
            yield line, stripped
