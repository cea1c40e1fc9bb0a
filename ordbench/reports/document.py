"""A report's parts, in plain text. HTML, Markdown, LaTeX and the terminal each escape it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ordbench.reports.tables import Table


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]
    title: str = ""
    urgent: bool = False


@dataclass(frozen=True)
class Figure:
    name: str
    """The name of its files, without the extension."""
    title: str
    caption: str
    svg: bytes
    pdf: bytes


@dataclass(frozen=True)
class Section:
    title: str
    blocks: "Sequence[Block]"
    """A string is a paragraph. The page can fold an inner section away, if that has a title."""
    is_open: bool = True
    is_a_row: bool = False
    """Whether its blocks stand side by side without the title, where the page is wide enough."""

    def leaves(self) -> "Iterator[Block]":
        for block in self.blocks:
            yield from block.leaves() if isinstance(block, Section) else [block]


Block = str | Bullets | Table | Figure | Section
