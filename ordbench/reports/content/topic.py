"""A topic is one subject of a report, with all its findings, tables, figures and CSV files."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.csv_files import Rows
from ordbench.reports.document import Bullets
from ordbench.reports.figures.writing import Plots
from ordbench.reports.tables import Table

Part = str | Bullets | Table | Plots
"""A string is a paragraph. A list without items and a table without rows are left out."""


def _nothing(_: object) -> tuple[()]:
    return ()


@dataclass(frozen=True, kw_only=True)
class Topic:
    """Each function makes the topic's parts for one place in the report. All are optional."""

    applies: Callable[[Analysis], bool] = lambda analysis: True
    """Whether the report has this topic at all. If so, even CSV files without rows are written."""
    findings: Callable[[Analysis], Iterable[str | Bullets]] = _nothing
    """For the report's opening, the terminal and MLflow."""
    across_tasks: Callable[[Analysis], Iterable[Part]] = _nothing
    """For the section "All tasks", if there are several."""
    tables: Callable[[TaskAnalysis], Iterable[Part]] = _nothing
    """For the top of a task's section. The task's name goes before each file's name."""
    notes: Callable[[TaskAnalysis], Iterable[Part]] = _nothing
    """For the place below the tables of all topics."""
    details: Callable[[TaskAnalysis], Iterable[Part]] = _nothing
    """For the end of a task's section, folded away under `title`."""
    title: str = ""
    terminal: Callable[[TaskAnalysis], Iterable[Table | Bullets]] = _nothing
    """For a task's part of the short report that commands print."""
    methods: Callable[[Analysis], Iterable[str]] = _nothing
    """Sentences for the paragraph on statistics. The works that they `cite` are listed below it."""
    csv: Mapping[str, Callable[[Analysis], Rows]] = field(default_factory=dict)
    """By the file's name without its extension, which is also the name for `Report.table`."""
