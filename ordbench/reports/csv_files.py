"""Writes a report's CSV files, at full precision. An empty cell is an undefined value."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

Rows = Iterator[Sequence[Any]]
"""The first row is the header."""
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    if isinstance(value, float):
        return None if math.isnan(value) else value + 0.0  # This turns -0.0 into 0.0.
    return value
