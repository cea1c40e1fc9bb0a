"""Writes one table as floats that fit a column, or else span the page. They need booktabs alone.

LaTeX measures the table, since only it knows the paper's fonts and widths. A table that would be
too wide for a narrow page even in small type is cut into parts here.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import Template

from ordbench.reports.tables import Cell, Table
from ordbench.reports.tex.escaping import LONGEST_WORD, breakable, escape

ROWS_PER_PAGE = 36
"""In lines of text, so a row with a wrapped cell counts several times."""
NARROW_PAGE, WIDE_PAGE = 78, 138
"""About how many letters in the smallest type fit across llncs's page, and across IEEEtran's."""
WIDEST_TEXT, WIDEST_HEADING = 26, 14
_GAP = 2
# Each line ends in a comment sign, or its space would land in the author's paragraph.
_FLOAT = Template(r"""\begingroup\def\ordbenchbody{%
$tabular}%
\def\ordbenchsize{\small\tabcolsep=4pt}\sbox0{\ordbenchsize\ordbenchbody}%
\ifdim\wd0>\columnwidth\def\ordbenchsize{\footnotesize\tabcolsep=3pt}\fi
\sbox0{\ordbenchsize\ordbenchbody}%
\ifdim\wd0>\textwidth\def\ordbenchsize{\scriptsize\tabcolsep=2pt}\fi
\sbox0{\ordbenchsize\ordbenchbody}%
\ifdim\wd0>\textwidth\def\ordbenchsize{\tiny\tabcolsep=1pt}\fi
\def\ordbenchtable{\centering\sloppy
$caption
\smallskip{\ordbenchsize\ordbenchbody}$note}%
\expandafter\ifx\csname @freelist\endcsname\empty\clearpage\fi\deadcycles=0 % For many in a row.
\ifdim\wd0>\columnwidth\begin{table*}[tp]\ordbenchtable\end{table*}%
\else\begin{table}[htbp]\ordbenchtable\end{table}\fi
\endgroup
""")


def floats(table: Table, caption: str, label: str) -> str:
    """Write a table. One that only a wide page can hold whole is written both ways."""
    narrow, wide = (_floats(table, caption, label, room) for room in (NARROW_PAGE, WIDE_PAGE))
    if narrow == wide:
        return narrow
    return (
        f"\\ifdim\\textwidth>480pt % For a wide page.\n{wide}"
        f"\\else % The same in parts, for a narrow page.\n{narrow}\\fi\n"
    )


def _floats(table: Table, caption: str, label: str, room: int) -> str:
    parts = [part for columns in _by_columns(table, room) for part in _by_rows(columns)]
    texts: list[str] = []
    for part in parts:
        heading = rf"\caption{{{breakable(caption + (', continued' if texts else ''))}.}}"
        if not texts:
            heading += rf"\label{{tab:{label}}}"
        note = ""
        if table.note and part is parts[-1]:
            note = f"\n\\par\\smallskip{{\\footnotesize\\raggedright {breakable(table.note)}\\par}}"
        texts.append(_FLOAT.substitute(tabular=_tabular(part), caption=heading, note=note))
    return "".join(texts)


def _by_columns(table: Table, room: int) -> Iterator[Table]:
    """Cut a table into equally wide parts, which each repeat the columns that name the rows."""
    widths = [_width(table, column) + _GAP for column in range(len(table.header))]
    leading = next(i for i in range(len(widths) + 1) if i not in table.text_columns)
    while leading > 1 and (leading == len(widths) or sum(widths[:leading]) > 0.7 * room):
        leading -= 1
    free = room - sum(widths[:leading])
    target = sum(widths[leading:]) / max(math.ceil(sum(widths[leading:]) / free), 1)
    chunks: list[list[int]] = [[]]
    for column in range(leading, len(widths)):
        used = sum(widths[c] for c in chunks[-1])
        if chunks[-1] and (used + widths[column] > free or used >= target):
            chunks.append([])
        chunks[-1].append(column)
    for chunk in chunks:
        kept = [*range(leading), *chunk]
        yield replace(
            table,
            header=[table.header[c] for c in kept],
            rows=[[row[c] for c in kept] for row in table.cells],
            text_columns=[i for i, c in enumerate(kept) if c in table.text_columns],
            column_groups=[table.column_groups[c] for c in kept] if table.column_groups else (),
        )


def _by_rows(table: Table) -> Iterator[Table]:
    first = lines = 0
    for index, row in enumerate(table.cells):
        height = max(_lines(cell.text) + bool(cell.below) for cell in row)
        if lines and lines + height > ROWS_PER_PAGE:
            yield replace(table, rows=table.rows[first:index], footer_rows=0)
            first, lines = index, 0
        lines += height
    yield replace(table, rows=table.rows[first:])


def _lines(text: str) -> int:
    return 1 if len(text) <= WIDEST_TEXT else math.ceil(1.3 * len(text) / WIDEST_TEXT)


def _width(table: Table, column: int) -> int:
    """Estimate a column's width in letters, with long texts and headings wrapped."""
    longest = max(
        (len(t) for row in table.cells for t in (row[column].text, row[column].below)), default=0
    )
    heading = min(len(table.header[column]), WIDEST_HEADING)
    words = (min(len(word), LONGEST_WORD) for word in table.header[column].split())
    return max(min(longest, WIDEST_TEXT), heading, *words)


def _tabular(table: Table) -> str:
    sides = ["l" if i in table.text_columns else "r" for i in range(len(table.header))]
    widths = [_width(table, column) for column in range(len(sides))]
    rows = [_row(row) for row in table.cells]
    if 0 < table.footer_rows < len(rows):
        rows[-table.footer_rows] = "\\midrule\n" + rows[-table.footer_rows]
    headings = (_wrapped(*each, "b") for each in zip(table.header, widths, sides, strict=True))
    # A mark hangs out of its cell, so that the digits stay aligned, and needs room there.
    marked = {index for row in table.cells for index, cell in enumerate(row) if cell.mark}
    columns = "".join(side + (r"@{\quad}" if i in marked else "") for i, side in enumerate(sides))
    lines = [
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        *_group_headings(table, widths),
        " & ".join(headings) + r" \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines)


def _group_headings(table: Table, widths: Sequence[int]) -> Iterator[str]:
    cells, rules = [], []
    first = 0
    for text, columns in table.spans:
        heading = _wrapped(text, sum(widths[first : first + columns]), "c", "b")
        cells.append(rf"\multicolumn{{{columns}}}{{c}}{{{heading}}}")
        if text:
            rules.append(rf"\cmidrule(lr){{{first + 1}-{first + columns}}}")
        first += columns
    if cells:
        yield " & ".join(cells) + r" \\"
        yield "".join(rules)


def _wrapped(text: str, letters: int, side: str, baseline: str) -> str:
    """Escape a text, and put it in a box of several lines if it is longer than `letters`."""
    if len(text) <= letters:
        return escape(text).replace(r" $\pm$ ", r"\,$\pm$\,")
    aligned = {"l": "raggedright", "r": "raggedleft", "c": "centering"}[side]
    # The box has room for the longest unbroken piece even if all its letters are capitals.
    longest = max(min(len(word), LONGEST_WORD) for word in text.split() or [""])
    width = max(0.52 * letters, 0.8 * longest)
    return rf"\parbox[{baseline}]{{{width:.1f}em}}{{\{aligned}\strut {breakable(text)}\strut}}"


def _row(cells: Sequence[Cell]) -> str:
    lines = [[_cell(cell) for cell in cells]]
    if any(cell.below for cell in cells):
        lines.append([cell.below and rf"{{\scriptsize {escape(cell.below)}}}" for cell in cells])
    return "\n".join(" & ".join(line) + r" \\" for line in lines)


def _cell(cell: Cell) -> str:
    text = _wrapped(cell.text, WIDEST_TEXT, "l", "t")
    if cell.place:
        text = rf"\text{'bf' if cell.place == 'best' else 'it'}{{{text}}}"
    return rf"{text}\rlap{{\textsuperscript{{{escape(cell.mark)}}}}}" if cell.mark else text
