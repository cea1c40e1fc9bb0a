"""A table of plain text, ready for any renderer to escape."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

UNDEFINED = "n/a"


@dataclass(frozen=True)
class Cell:
    text: str
    place: Literal["best", "second"] | None = None
    """Set in bold, or in italics."""
    mark: str = ""
    """Set as a superscript."""


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    text_columns: Sequence[int] = (0,)
    """Aligned left; the others hold numbers."""
    note: str = ""
    footer_rows: int = 0
    """The last ones, which a rule sets apart."""

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]
