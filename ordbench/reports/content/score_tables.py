"""The tables of scores, as papers print them."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ordbench.errors import some
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import against
from ordbench.reports.analysis.diagnostics import (
    AUTO,
    CALIBRATION_METRICS,
    CONFORMAL,
    ENSEMBLE,
    ERROR_AUC,
    RULES,
    TEMPERATURE,
    decoder_metric,
)
from ordbench.reports.content.decoder_findings import decoded_by
from ordbench.reports.results import Label, Results, Run, Scored, Task, by_key
from ordbench.reports.tables import UNDEFINED, Cell, Table
from ordbench.reports.wording import duration, number, with_arrow
from ordbench.scoring.metrics import HEADLINE_METRICS
from ordbench.settings import describe_setting, describe_value

MARKS = {"better": "*", "worse": "†", "equivalent": "≈", "inconclusive": ""}
FLOOR = "(constant floor)"
TASKS_PER_TABLE = METRICS_PER_TABLE = 6
_Columns = dict[str, Sequence[str | Cell]]


@dataclass(frozen=True)
class _Row:
    labels: Sequence[str]
    runs: Sequence[Run]
    is_floor: bool = False
    mark: str = ""


def headline(task: TaskAnalysis, results: Results, with_cost: bool = True) -> Table:
    rows = _method_rows(task)
    planned = len(task.seeds) * len(task.folds)
    counts = ["" if r.runs is task.floor else f"{_finished(r.runs)} of {planned}" for r in rows]
    columns: _Columns = {"runs" if task.is_folded else "n": counts}
    columns |= _test_columns(task, rows, _first_metrics(results))
    on_val = results.selected_by or task.question.metric
    if any(run.val for row in rows for run in row.runs):
        columns[f"val {task.question.name_of(on_val)}"] = [
            _cell(task, row.runs, "val", on_val) for row in rows
        ]
    if with_cost and any(run.seconds is not None for row in rows for run in row.runs):
        costs = (_cost(row.runs) for row in rows)
        columns["parameters"], columns["time per run"] = zip(*costs, strict=True)
    over = f", as mean ± SD over {len(task.folds)} folds" if task.is_folded else ""
    return _table(f"Test scores{over}", ["method"], rows, columns, _legend(task))


def other_scores(task: TaskAnalysis, results: Results) -> list[Table]:
    rows = _method_rows(task)
    tables = []
    rest = [name for name in results.metrics if name not in _first_metrics(results)]
    for soft, title in ((False, "More scores of the ranks"), (True, "Scores of the probabilities")):
        names = [name for name in rest if task.question.scorers[name].needs_probabilities == soft]
        note = f"On the test images. {'' if soft else decoded_by([task])}".strip()
        for first in range(0, len(names), METRICS_PER_TABLE):
            columns = _test_columns(task, rows, names[first : first + METRICS_PER_TABLE])
            heading = f"{title}, continued" if first else title
            tables.append(_table(heading, ["method"], rows, columns, note))
    return tables


def factorial(task: TaskAnalysis, results: Results) -> list[Table]:
    """Make one table for each method with a grid, with one row per setting."""
    on_val = results.selected_by or task.question.metric
    note = "The choice used validation only. The best of many test scores is too optimistic."
    tables = []
    for method in (m for m in task.methods if m.settings > 1 and not (m.search or task.on_cohort)):
        keys = list(method.runs[0].setting)
        rows = [
            _Row([describe_value(runs[0].setting.get(key)) for key in keys], runs)
            for runs in _by_setting([run for run in method.runs if run.in_grid]).values()
        ]
        rows += [replace(r, labels=[*r.labels, *[""] * (len(keys) - 1)]) for r in _floors(task)]
        counts = ["" if r.is_floor else f"{_finished(r.runs)} of {len(r.runs)}" for r in rows]
        columns: _Columns = {
            "n": counts,
            f"val {task.question.name_of(on_val)}": _column(task, rows, "val", on_val),
        }
        columns |= _test_columns(task, rows, _first_metrics(results))
        tables.append(_table(f"Every setting of {method.name}", keys, rows, columns, note))
    return tables


def chosen_settings(task: TaskAnalysis, results: Results) -> list[Table]:
    metric = task.question.metric
    on_val = results.selected_by or metric
    rows = []
    for method in filter(lambda method: method.is_tuned, task.methods):
        among = f"{'search' if method.search else 'grid'} of {method.settings}"
        for setting, runs in _by_setting(method.headline).items():
            folds = list(dict.fromkeys(run.fold for run in runs))
            # A search may propose one trial twice.
            tried = [*{r.trial: r for r in method.runs if not r.fresh and r.fold in folds}.values()]
            val = _cell(task, _by_setting(tried).get(setting, []), "val", on_val, folds)
            test = _cell(task, runs, "test", metric, folds)
            if task.is_folded:
                setting += f" ({'folds' if len(folds) > 1 else 'fold'} {some(folds, 20)})"
            seeds = "fresh" if method.reseeded else "reused"
            rows.append([method.name, setting, among, seeds, val, test])
        if not method.headline:
            rows.append([method.name, "none yet", among, "", UNDEFINED, UNDEFINED])
    header = [
        "method",
        "setting",
        "among",
        "final seeds",
        f"val {task.question.name_of(on_val)}",
        f"test {task.question.name_of(metric)}",
    ]
    note = "The validation score decided the choice. The test score is that of the final seeds."
    return [Table("Settings chosen on validation", header, rows, range(4), note)] if rows else []


def decoders(task: TaskAnalysis) -> list[Table]:
    """Tabulate each method's score with every decoder, and as an ensemble of its seeds."""
    metric = decoder_metric(task.question)
    rules = list(dict.fromkeys((*RULES, task.best_rule(metric))))
    rows = []
    for method in task.methods:
        derived = task.diagnostics[method.name].derived
        if method.is_floor or not derived.keys() - {CONFORMAL, ERROR_AUC, TEMPERATURE}:
            continue
        runs = {name: derived.get(name, ()) for name in (*rules, ENSEMBLE)}
        on_val = {name: task.summarise(runs[name], "val", metric).mean for name in rules}
        best = max(on_val, key=lambda name: task.question.scorers[metric].sort_key(on_val[name]))
        scores = [_cell(task, r, "test", metric) for r in (method.headline, *runs.values())]
        rule = task.diagnostics[method.name].ensemble_rule or UNDEFINED
        rows.append([method.name, *scores, rule, UNDEFINED if math.isnan(on_val[best]) else best])
    choices = ["ensemble decoder", "best on val"]
    header = ["method", "as reported", *rules, "ensemble", *choices]
    kept = [i for i in range(len(header)) if any(row[i] != UNDEFINED for row in rows)]
    title = f"Test {with_arrow(metric, task.question)} from the saved predictions"
    note = "An ensemble averages its seeds' probabilities, or else takes their median rank."
    header, *rows = ([row[i] for i in kept] for row in (header, *rows))
    if set(rules).intersection(header):
        note += " Choose a decoder on validation, never by a test score."
    texts = [i for i, name in enumerate(header) if name in ("method", *choices)]
    return [Table(title, header, rows, texts, note)] if rows else []


def under_best_rules(task: TaskAnalysis) -> list[Table]:
    """Tabulate the headline metrics, each under the rule that is best for it."""
    metrics = list(dict.fromkeys((decoder_metric(task.question), *HEADLINE_METRICS)))
    header = [f"{with_arrow(m, task.question)} ({task.best_rule(m)} rule)" for m in metrics]
    note = (
        "From the saved outputs, with the epochs as they were chosen. A head without probabilities "
        "keeps its own rule, except under the kappa rule."
    )
    rows = _derived_rows(task, AUTO, *metrics)
    title = "Test scores with the best decoder for each metric"
    return [Table(title, ["method", *header], rows, note=note)] if rows else []


def rank_intervals(task: TaskAnalysis) -> list[Table]:
    rows = _derived_rows(task, CONFORMAL, "coverage", "width", "least_coverage")
    title = f"Conformal rank intervals for {100 * task.question.coverage:g}% coverage"
    header = ["method", "coverage", "ranks in an interval ↓", "coverage of the worst rank"]
    note = (
        "Set on the validation images and measured on the test images. The target holds on average "
        "and not for each rank, and only roughly, since validation also chose the epoch."
    )
    return [Table(title, header, rows, note=note)] if rows else []


def temperature_scaling(task: TaskAnalysis) -> list[Table]:
    rows = []
    for method in task.contenders:
        if runs := task.diagnostics[method.name].derived.get(TEMPERATURE):
            both = ((r, name) for name in CALIBRATION_METRICS for r in (method.headline, runs))
            scores = [number(task.summarise(r, "test", name).mean) for r, name in both]
            rows.append([method.name, _cell(task, runs, "test", TEMPERATURE), *scores])
    names = [with_arrow(name, task.question) for name in CALIBRATION_METRICS for _ in range(2)]
    header = ["method", "T", *["raw", "scaled"] * len(CALIBRATION_METRICS)]
    note = (
        "Mean test scores. Each run's temperature T is fitted on validation, and above 1 the run "
        "was overconfident. The predicted ranks do not change."
    )
    title = "Calibration before and after temperature scaling"
    return [Table(title, header, rows, note=note, column_groups=["", "", *names])] if rows else []


def error_detection(task: TaskAnalysis) -> list[Table]:
    rows = _derived_rows(task, ERROR_AUC, "auc_variance", "auc_probability")
    header = ["method", "latent variance ↑", "1 − probability of the prediction ↑"]
    note = "The chance that the value is larger for a wrong test prediction than for a correct one."
    title = "Finding a method's errors, as an AUC"
    return [Table(title, header, rows, note=f"{note} Guessing gives 0.5.")] if rows else []


def main(analysis: Analysis) -> Table:
    """Tabulate the author's chosen tasks and metrics, with one row per method."""
    results, question = analysis.results, analysis.results.question
    known = {task.key or task.name: task for task in analysis.tasks}
    tasks = [known[name] for name in results.settings.main_tasks if name in known]
    tasks, metrics = tasks or list(analysis.tasks), results.main_metrics
    columns = [(task, metric) for task in tasks for metric in metrics]
    cells: dict[tuple[bool, str], dict[int, Cell]] = defaultdict(dict)
    for index, (task, metric) in enumerate(columns):
        rows = _method_rows(task)
        for row, cell in zip(rows, _column(task, rows, "test", metric), strict=True):
            cells[row.is_floor, row.labels[0]][index] = cell
    body: list[list[str | Cell]] = [
        [name, *(cells[floor, name].get(index, UNDEFINED) for index in range(len(columns)))]
        for floor, name in sorted(cells, key=lambda key: key[0])
    ]
    title, groups = "Test scores", []
    header = [with_arrow(metric, question) for _, metric in columns]
    if len(tasks) > 1 and len(metrics) == 1:
        title, header = f"Test {header[0]}", [task.name for task in tasks]
    elif len(tasks) > 1:
        groups = ["", *(task.name for task, _ in columns)]
    else:
        title += f" on {tasks[0].name}"
    floors = sum(floor for floor, _ in cells)
    return Table(title, ["method", *header], body, (0,), _legend(*tasks), floors, "main", groups)


def overview(analysis: Analysis) -> list[Table]:
    """Tabulate the tested metric, with one row per method and one column per task."""
    question = analysis.results.question
    metric = with_arrow(question.metric, question)
    tables = []
    mean_ranks = analysis.ranking.mean_ranks if analysis.ranking else {}
    for first in range(0, len(analysis.tasks), TASKS_PER_TABLE):
        tasks = analysis.tasks[first : first + TASKS_PER_TABLE]
        cells: dict[tuple[bool, str], dict[str, Cell]] = defaultdict(dict)
        for task in tasks:
            rows = _method_rows(task)
            for row, cell in zip(rows, _column(task, rows, "test", question.metric), strict=True):
                cells[row.is_floor, row.labels[0]][task.name] = cell
        names = [task.name for task in tasks]
        header = ["method", *names, "mean rank"] if mean_ranks else ["method", *names]
        body: list[list[str | Cell]] = []
        for floor, name in sorted(cells, key=lambda key: key[0]):
            body.append([name, *(cells[floor, name].get(task, UNDEFINED) for task in names)])
            if mean_ranks:
                body[-1].append(f"{mean_ranks[name]:.2f}" if name in mean_ranks else "")
        title = f"Test {metric} by task{', continued' if first else ''}"
        floors = sum(floor for floor, _ in cells)
        tables.append(Table(title, header, body, note=_legend(*tasks), footer_rows=floors))
    return tables


def _derived_rows(task: TaskAnalysis, variant: str, *scores: str) -> list[list[str]]:
    return [
        [name, *(_cell(task, runs, "test", score) for score in scores)]
        for name, diagnostics in task.diagnostics.items()
        if (runs := diagnostics.derived.get(variant))
    ]


def _first_metrics(results: Results) -> list[str]:
    names = dict.fromkeys((results.question.metric, *HEADLINE_METRICS))
    return [name for name in names if name in results.metrics]


def _method_rows(task: TaskAnalysis) -> list[_Row]:
    marks = {
        c.a: f"({mark})" if (mark := MARKS[c.verdict]) and c.rests_on_decoder else mark
        for c in against(task.question.baseline, task.comparisons)
    }
    rows = [_Row([m.name], m.headline) for m in task.methods if not m.is_floor] + _floors(task)
    return [replace(row, mark=marks.get(row.labels[0], "")) for row in rows]


def _floors(task: TaskAnalysis) -> list[_Row]:
    rows = [_Row([m.name], m.headline, is_floor=True) for m in task.methods if m.is_floor]
    return rows + ([_Row([FLOOR], task.floor, is_floor=True)] if task.floor else [])


def _table(title: str, labels: list[str], rows: list[_Row], columns: _Columns, note: str) -> Table:
    body = [[*row.labels, *cells] for row, *cells in zip(rows, *columns.values(), strict=True)]
    floors = sum(row.is_floor for row in rows)
    return Table(title, [*labels, *columns], body, range(len(labels)), note, floors)


def _test_columns(task: TaskAnalysis, rows: Sequence[_Row], metrics: Sequence[str]) -> _Columns:
    return {with_arrow(name, task.question): _column(task, rows, "test", name) for name in metrics}


def _column(task: TaskAnalysis, rows: Sequence[_Row], split: Scored, metric: str) -> list[Cell]:
    """Mark the best two by the printed digits, so that cells that read alike look alike."""
    means = [task.summarise(row.runs, split, metric).mean for row in rows]
    printed = {
        index: task.question.sign(metric) * float(number(mean))
        for index, mean in enumerate(means)
        if not (rows[index].is_floor or math.isnan(mean))
    }
    ordered = sorted(printed.values(), reverse=True)
    tested = metric == task.question.metric
    cells = [Cell(_cell(task, r.runs, split, metric), None, r.mark if tested else "") for r in rows]
    for index, score in printed.items():
        if score > ordered[-1] and score in ordered[:2]:
            cells[index] = replace(cells[index], place="best" if score == ordered[0] else "second")
    return cells


def _cell(
    task: Task, runs: Sequence[Run], split: Scored, metric: str, folds: Sequence[Label] = ()
) -> str:
    summary = task.summarise(runs, split, metric, folds)
    if summary.n == 0:
        return UNDEFINED
    if math.isnan(summary.mean):
        return f"{UNDEFINED} (n={summary.runs})"
    return number(summary.mean) + (f" ± {number(summary.sd)}" if summary.n > 1 else "")


def _legend(*tasks: TaskAnalysis) -> str:
    question = tasks[0].question
    over = dict.fromkeys("folds" if task.is_folded else "seeds" for task in tasks)
    note = f"Mean ± sample SD over {' or '.join(over)}; the best in bold, the second in italics."
    if all(len(task.seeds) == len(task.folds) == 1 for task in tasks):
        note = "One run each; the best in bold, the second in italics."
    if any(c.difference.tested for task in tasks for c in task.comparisons):
        equivalent = f", ≈ equivalent within ±{question.margin:g}" if question.margin else ""
        note += f" Against {question.baseline}: * better and † worse (Holm p < 0.05){equivalent}."
    if any(row.mark.startswith("(") for task in tasks for row in _method_rows(task)):
        note += " A mark in brackets does not hold with one decoder for both."
    if any(task.incomplete for task in tasks):
        note += " A method has no mean unless all its runs have a score."
    note = f"{note} {decoded_by(tasks)}".strip()
    if floors := [run for task in tasks for run in task.floor]:
        known = "validation" if floors[0].val else "test"
        note += f" The floor always predicts the commonest rank of the {known} images."
    return note


def _cost(runs: Sequence[Run]) -> tuple[str, str]:
    done = [run for run in runs if run.state == "done"]
    parameters = [run.parameters for run in done if run.parameters is not None]
    seconds = [run.seconds for run in done if run.seconds is not None]
    return (f"{fmean(parameters):,.0f}", duration(fmean(seconds))) if seconds else ("", "")


def _by_setting(runs: Sequence[Run]) -> dict[str, list[Run]]:
    return by_key((describe_setting(run.setting), run) for run in runs)


def _finished(runs: Sequence[Run]) -> int:
    return sum(run.state == "done" and not run.reason for run in runs)
