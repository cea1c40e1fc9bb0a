"""The rows, columns and cells that all tables of scores are made of."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ordbench.reports.analysis import intervals
from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.analysis.comparison import against
from ordbench.reports.results import Label, Method, Question, Results, Run, Scored, Task
from ordbench.reports.stats import NO_SPREAD
from ordbench.reports.stats.means import Estimate
from ordbench.reports.tables import UNDEFINED, Cell, Table
from ordbench.reports.wording import number, with_arrow
from ordbench.scoring.metrics import HEADLINE_METRICS

MARKS = {"better": "*", "worse": "†", "equivalent": "≈"}
FLOOR = "(constant floor)"
_COVERED = {
    intervals.SEEDS_AND_GROUPS: "over seeds and test groups",
    intervals.GROUPS: "for a single run, over the test groups alone",
    intervals.FOLDS: "over the folds, allowing for their overlap",
    intervals.SEEDS: "over the seeds, for this test set only",
}
Columns = dict[str, Sequence[str | Cell]]
"""Each column's cells by its heading."""


@dataclass(frozen=True)
class Row:
    """The runs whose mean scores make one row."""

    labels: Sequence[str]
    runs: Sequence[Run]
    is_floor: bool = False
    mark: str = ""
    """Shows the verdict against the baseline, beside the tested metric."""
    method: Method | None = None
    """The method whose final runs these are. Its means are shown with their intervals."""


def method_rows(task: TaskAnalysis) -> list[Row]:
    """Make one row per method, with the floor last."""
    marks = {
        c.a: f"({MARKS[c.verdict]})" if c.rests_on_decoder else MARKS[c.verdict]
        for c in against(task.question.baseline, task.comparisons)
        if c.verdict in MARKS
    }
    rows = [Row([m.name], m.headline, method=m) for m in task.contenders] + floor_rows(task)
    return [replace(row, mark=marks.get(row.labels[0], "")) for row in rows]


def floor_rows(task: TaskAnalysis) -> list[Row]:
    rows = [Row([m.name], m.headline, is_floor=True) for m in task.methods if m.is_floor]
    return rows + ([Row([FLOOR], task.floor, is_floor=True)] if task.floor else [])


def floor_score(task: TaskAnalysis, split: Scored, metric: str) -> float:
    """Return the constant floor's mean score, or NaN if there is none."""
    means = (task.summarise(row.runs, split, metric).mean for row in floor_rows(task))
    return next((mean for mean in means if not math.isnan(mean)), math.nan)


def variant_rows(task: TaskAnalysis, variant: str, *scores: str) -> list[list[str]]:
    """Make one row of test scores for each method that has this variant of derived.csv."""
    return [
        [name, *(mean_and_sd(task, runs, "test", score) for score in scores)]
        for name, diagnostics in task.diagnostics.items()
        if (runs := diagnostics.derived.get(variant))
    ]


def score_table(
    name: str, title: str, labels: list[str], rows: list[Row], columns: Columns, note: str
) -> Table:
    """Put the rows' labels, under the headings `labels`, before the columns."""
    body = [[*row.labels, *cells] for row, *cells in zip(rows, *columns.values(), strict=True)]
    floors = sum(row.is_floor for row in rows)
    return Table(title, [*labels, *columns], body, range(len(labels)), note, floors, name)


def metric_columns(task: TaskAnalysis, rows: Sequence[Row], metrics: Sequence[str]) -> Columns:
    return {with_arrow(name, task.question): column(task, rows, "test", name) for name in metrics}


def column(task: TaskAnalysis, rows: Sequence[Row], split: Scored, metric: str) -> list[Cell]:
    """Make a metric's cells. The best two go by the printed digits, so equal ones look alike.

    A score that is no better than the floor's is never marked as one of them.
    """
    means = [task.summarise(row.runs, split, metric).mean for row in rows]
    printed = {
        index: task.question.sign(metric) * float(number(mean))
        for index, mean in enumerate(means)
        if not (rows[index].is_floor or math.isnan(mean))
    }
    ordered = sorted(printed.values(), reverse=True)
    is_tested = metric == task.question.metric
    cells = [
        Cell(mean_and_sd(task, row.runs, split, metric), mark=row.mark if is_tested else "")
        for row in rows
    ]
    floor = task.question.sign(metric) * floor_score(task, split, metric)
    for index, score in printed.items():
        is_above_floor = not task.question.sign(metric) * means[index] <= floor + NO_SPREAD
        if score > ordered[-1] and score in ordered[:2] and is_above_floor:
            cells[index] = replace(cells[index], place="best" if score == ordered[0] else "second")
    for index, row in enumerate(rows):
        if row.method and split == "test":
            cells[index] = replace(cells[index], below=_ends(task.mean_score(row.method, metric)))
    return cells


def _ends(estimate: Estimate) -> str:
    return "" if math.isnan(estimate.lo) else f"[{number(estimate.lo)}, {number(estimate.hi)}]"


def with_interval(estimate: Estimate) -> str:
    """Write a mean and its interval for a table."""
    return f"{number(estimate.mean)} {_ends(estimate)}".strip()


def with_bounds(estimate: Estimate) -> str:
    """Write a mean and its interval for a sentence."""
    bounds = f" (95% interval {number(estimate.lo)} to {number(estimate.hi)})"
    return number(estimate.mean) + ("" if math.isnan(estimate.lo) else bounds)


def covered(tasks: Sequence[TaskAnalysis]) -> list[str]:
    """List what the intervals of the tasks' mean scores cover."""
    found = (task.diagnostics[m.name].intervals for task in tasks for m in task.contenders)
    kinds = {each.covers for each in found if each.by_metric}
    return [kind for kind in _COVERED if kind in kinds]


def marks_note(question: Question) -> str:
    """Explain the `MARKS` of a table's cells."""
    equivalent = f", ≈ equivalent within ±{question.margin:g}" if question.margin else ""
    return f"Against {question.baseline}: * better and † worse (Holm p < 0.05){equivalent}."


def interval_note(tasks: Sequence[TaskAnalysis]) -> str:
    kinds = "; ".join(_COVERED[kind] for kind in covered(tasks))
    return kinds and f"In brackets, the 95% interval {kinds}."


def mean_and_sd(
    task: Task, runs: Sequence[Run], split: Scored, metric: str, folds: Sequence[Label] = ()
) -> str:
    summary = task.summarise(runs, split, metric, folds)
    if summary.n == 0:
        return UNDEFINED
    if math.isnan(summary.mean):
        return f"{UNDEFINED} (n={summary.runs})"
    return number(summary.mean) + (f" ± {number(summary.sd)}" if summary.n > 1 else "")


def summary_cells(task: Task, runs: Sequence[Run], metric: str) -> list[object]:
    """Give the CSV columns mean, sd, n, over and runs of a test score."""
    s = task.summarise(runs, "test", metric)
    return [s.mean, s.sd, s.n, "folds" if task.is_folded else "seeds", s.runs]


def headline_metrics(results: Results) -> list[str]:
    names = dict.fromkeys((results.question.metric, *HEADLINE_METRICS))
    return [name for name in names if name in results.metrics]


def count_finished(runs: Sequence[Run]) -> int:
    return sum(run.state == "done" and not run.reason for run in runs)
