"""The methods' mean test scores: the main table, one table per task, and summary.csv."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from ordbench.reports.analysis import intervals
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import PAIRED_T
from ordbench.reports.content import decoder_findings
from ordbench.reports.content.score_cells import (
    Columns,
    Row,
    column,
    count_finished,
    covered,
    headline_metrics,
    interval_note,
    marks_note,
    mean_and_sd,
    method_rows,
    metric_columns,
    score_table,
    summary_cells,
)
from ordbench.reports.content.topic import Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.results import Run
from ordbench.reports.tables import UNDEFINED, Cell, Table
from ordbench.reports.wording import duration, spelt_out, with_arrow

TASKS_PER_TABLE = 6
_INTERVALS = {
    intervals.SEEDS_AND_GROUPS: (
        "The 95% interval of a mean score combines its variance over seeds with the variance from "
        "resampling the groups of test images."
    ),
    intervals.GROUPS: "The 95% interval of a single run's score covers the test groups alone.",
    intervals.FOLDS: (
        "The 95% interval of a mean over folds is a t interval, widened for the overlap of their "
        "training sets."
    ),
    intervals.SEEDS: (
        "Without predictions, the 95% interval of a mean score is a t interval over seeds, and "
        "holds for this test set only."
    ),
}


def main_table(analysis: Analysis) -> Table:
    """Tabulate the author's chosen tasks and metrics, with one row per method."""
    results = analysis.results
    known = {task.key or task.name: task for task in analysis.tasks}
    chosen = [known[name] for name in results.settings.main_tasks if name in known]
    tasks = chosen or analysis.tasks
    columns = [(task, metric) for task in tasks for metric in results.main_metrics]
    title = "Test scores"
    header = [with_arrow(metric, results.question) for _, metric in columns]
    groups = []
    if len(tasks) == 1:
        title += f" on {tasks[0].name}"
    elif len(results.main_metrics) == 1:
        title = f"Test {header[0]}"
        header = [task.name for task in tasks]
    else:
        groups = ["", *(task.name for task, _ in columns)]
    rows, floors = _side_by_side(columns, with_intervals=len(tasks) == 1)
    note = _legend(tasks, with_intervals=len(tasks) == 1)
    return Table(title, ["method", *header], rows, (0,), note, floors, "main", groups)


def by_task(analysis: Analysis) -> Iterator[Table]:
    """Tabulate the tested metric, with one row per method and one column per task."""
    question = analysis.results.question
    mean_ranks = analysis.ranking.mean_ranks if analysis.ranking else {}
    for first in range(0, len(analysis.tasks), TASKS_PER_TABLE):
        tasks = analysis.tasks[first : first + TASKS_PER_TABLE]
        header = ["method", *(task.name for task in tasks)]
        rows, floors = _side_by_side([(task, question.metric) for task in tasks])
        if mean_ranks:
            header.append("mean rank")
            for row in rows:
                rank = mean_ranks.get(row[0].text)
                row.append(Cell("" if rank is None else f"{rank:.2f}"))
        title = f"Test {with_arrow(question.metric, question)} by task"
        if first:
            title += ", continued"
        note = _legend(tasks, with_intervals=False)
        yield Table(title, header, rows, note=note, footer_rows=floors, name="all-tasks")


def _side_by_side(
    columns: Sequence[tuple[TaskAnalysis, str]], with_intervals: bool = False
) -> tuple[list[list[Cell]], int]:
    """Make each method's row of scores by task and metric. Count the floors, which come last."""
    cells: dict[tuple[bool, str], list[Cell]] = defaultdict(
        lambda: [Cell(UNDEFINED)] * len(columns)
    )
    for index, (task, metric) in enumerate(columns):
        rows = method_rows(task)
        for row, cell in zip(rows, column(task, rows, "test", metric), strict=True):
            cells[row.is_floor, row.labels[0]][index] = (
                cell if with_intervals else replace(cell, below="")
            )
    floors_last = sorted(cells, key=lambda key: key[0])
    body = [[Cell(name), *cells[is_floor, name]] for is_floor, name in floors_last]
    return body, sum(is_floor for is_floor, _ in cells)


def in_full(task: TaskAnalysis) -> Table:
    """Tabulate a task's test scores beside the runs' number, validation score and cost."""
    rows = method_rows(task)
    columns = _with_run_columns(task, rows, headline_metrics(task.results))
    return score_table("scores", _title(task), ["method"], rows, columns, _legend([task], True))


def _beside_the_main_table(task: TaskAnalysis) -> Table:
    """Tabulate what `in_full` has, without the scores that the main table has shown."""
    metrics = [m for m in headline_metrics(task.results) if m not in task.results.main_metrics]
    rows = [row for row in method_rows(task) if metrics or row.runs is not task.floor]
    columns = _with_run_columns(task, rows, metrics)
    note = "Test scores are written as in the first table." if metrics else ""
    return score_table("runs", "Final runs", ["method"], rows, columns, note)


def _with_run_columns(task: TaskAnalysis, rows: Sequence[Row], metrics: Sequence[str]) -> Columns:
    columns = _counts(task, rows) | metric_columns(task, rows, metrics) | _on_val(task, rows)
    if any(run.seconds is not None for row in rows for run in row.runs):
        costs = (_cost(row.runs) for row in rows)
        columns["parameters"], columns["time per run"] = zip(*costs, strict=True)
    peaks = [max((run.peak_megabytes or 0 for run in row.runs), default=0) for row in rows]
    if any(peaks):
        columns["peak memory"] = [f"{peak:,} MB" if peak else "" for peak in peaks]
    return columns


def _for_a_terminal(task: TaskAnalysis) -> Iterator[Table]:
    """Tabulate a task's scores. A row is one line, so only the tested metric has its interval."""
    rows = method_rows(task)
    tested, *others = metric_columns(task, rows, headline_metrics(task.results)).items()
    columns = _counts(task, rows) | dict([tested])
    if any(ends := [cell.below for cell in column(task, rows, "test", task.question.metric)]):
        columns["95% interval"] = ends
    columns |= dict(others) | _on_val(task, rows)
    yield score_table("scores", _title(task), ["method"], rows, columns, _legend([task], True))


def _title(task: TaskAnalysis) -> str:
    over = f", as mean ± SD over {len(task.folds)} folds" if task.is_folded else ""
    return f"Test scores{over}"


def _counts(task: TaskAnalysis, rows: Sequence[Row]) -> Columns:
    def count(row: Row) -> str:
        # Outside a sweep, each method has its own number of runs: a human reader has one.
        planned = len(task.seeds) * len(task.folds) if task.results.selected_by else len(row.runs)
        return "" if row.runs is task.floor else f"{count_finished(row.runs)} of {planned}"

    counts = [count(row) for row in rows]
    return {"runs" if task.is_folded else "n": counts}


def _on_val(task: TaskAnalysis, rows: Sequence[Row]) -> Columns:
    if not any(run.val for row in rows for run in row.runs):
        return {}
    metric = task.validation_metric
    cells = [mean_and_sd(task, row.runs, "val", metric) for row in rows]
    return {f"val {task.question.name_of(metric)}": cells}


def _cost(runs: Sequence[Run]) -> tuple[str, str]:
    done = [run for run in runs if run.state == "done"]
    parameters = [run.parameters for run in done if run.parameters is not None]
    seconds = [run.seconds for run in done if run.seconds is not None]
    return (f"{fmean(parameters):,.0f}", duration(fmean(seconds))) if seconds else ("", "")


def _legend(tasks: Sequence[TaskAnalysis], with_intervals: bool) -> str:
    question = tasks[0].question
    over = dict.fromkeys("folds" if task.is_folded else "seeds" for task in tasks)
    note = f"Mean ± sample SD over {' or '.join(over)}; the best in bold, the second in italics."
    if all(len(task.seeds) == len(task.folds) == 1 for task in tasks):
        note = "One run each; the best in bold, the second in italics."
    if with_intervals:
        note = f"{note} {interval_note(tasks)}".strip()
    if any(c.difference.tested for task in tasks for c in task.comparisons):
        note += f" {marks_note(question)}"
    if any(row.mark.startswith("(") for task in tasks for row in method_rows(task)):
        note += " A mark in brackets does not hold with one decoder for both."
    if any(task.incomplete for task in tasks):
        note += " A method has no mean unless all its runs have a score."
    note = f"{note} {decoder_findings.decoded_by(tasks)}".strip()
    if floors := [run for task in tasks for run in task.floor]:
        known = "validation" if floors[0].val else "test"
        note += f" The floor always predicts the commonest rank of the {known} images."
    return note


def _how_judged(analysis: Analysis) -> Iterator[str]:
    """Say what the verdicts rest on."""
    question = analysis.results.question
    direction = "higher" if question.higher_is_better else "lower"
    metric = spelt_out(question.metric, question)
    yield f"Methods are judged by test {metric}; {direction} is better."
    yield from decoder_findings.common_rule(analysis)
    if PAIRED_T in analysis.tests_used:
        yield (
            "Without predictions only the seeds' spread is known, so the verdicts hold for this "
            "test set only. Other test images may give others."
        )


def _summary_csv(analysis: Analysis) -> Rows:
    yield ["task", "method", "metric", "mean", "sd", "n", "over", "runs", "lo", "hi", "covers"]
    for task in analysis.tasks:
        for method in task.methods:
            found = task.diagnostics[method.name].intervals
            for name in analysis.results.metrics:
                mean = task.mean_score(method, name)
                yield [
                    *(task.name, method.name, name, *summary_cells(task, method.headline, name)),
                    *(mean.lo, mean.hi, found.covers if name in found.by_metric else ""),
                ]


TOPIC = Topic(
    findings=lambda analysis: [" ".join(_how_judged(analysis))],
    across_tasks=by_task,
    tables=lambda task: [in_full(task) if task.results.tasks[1:] else _beside_the_main_table(task)],
    terminal=_for_a_terminal,
    methods=lambda analysis: (_INTERVALS[kind] for kind in covered(analysis.tasks)),
    csv={"summary": _summary_csv},
)
