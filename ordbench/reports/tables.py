"""A table of plain text, ready for any renderer to escape."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

UNDEFINED = "n/a"
LONG_TABLE = 30
"""On the page, a table with more rows than this starts folded away."""


@dataclass(frozen=True)
class Cell:
    text: str
    place: Literal["best", "second"] | None = None
    """The best is shown in bold, and the second in italics."""
    mark: str = ""
    """Shown as a superscript."""
    below: str = ""
    """Shown in small type below the text, or else after it."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: Sequence[int] = (0,)
    """These columns are aligned left. The others hold numbers."""
    note: str = ""
    footer_rows: int = 0
    """How many rows at the end stand below a line."""
    name: str = ""
    """Its file's name without the extension, and its LaTeX label after `tab:`."""
    column_groups: Sequence[str] = ()
    """A heading above each column's own, if there are any. Equal neighbours share theirs."""

    @property
    def spans(self) -> list[tuple[str, int]]:
        """List each heading of `column_groups` with its number of columns."""
        return [(text, len(list(same))) for text, same in itertools.groupby(self.column_groups)]

    @property
    def flat_header(self) -> list[str]:
        """The header in one row, for formats that cannot span columns."""
        pairs = itertools.zip_longest(self.column_groups, self.header, fillvalue="")
        return [f"{group}: {text}" if group else text for group, text in pairs]

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]
