"""Reads another tool's results from a table with one row per run or per prediction."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import ordbench
from ordbench.bench.comparing import tidying
from ordbench.bench.comparing.column_names import USUAL_NAMES, metric_name, without_prefix
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.prediction_table import PredictionRows
from ordbench.bench.comparing.run_keys import RowsByRun, RunKey, rows_by_run, warn_if_unpaired
from ordbench.bench.comparing.run_states import STATES, require_known_states, unfinished_rows
from ordbench.bench.comparing.sheet import Sheet
from ordbench.bench.comparing.tasks import build_task
from ordbench.data.tables import bare_name
from ordbench.errors import InputError, count, unknown
from ordbench.reports.analysis.grids import METHOD
from ordbench.reports.results import Method, Question, Results, Run, Task
from ordbench.reports.settings import DEFAULT_MARGIN
from ordbench.scoring.metrics import METRICS, built_in_metric
from ordbench.scoring.scorers import Scorer


@dataclass(frozen=True)
class _Finished:
    """The finished runs of a table, with their scores."""

    runs: dict[RunKey, Run]
    metric: str
    """The name of the tested metric."""
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    """The metrics that were computed from predictions, if there are any."""
    described: Mapping[str, list[str]] = field(default_factory=dict)
    """Sentences about each task's test images."""


def read_results(path: Path | pd.DataFrame, options: CompareOptions) -> Results:
    """Read a table's file, or a DataFrame as if it had been saved as CSV."""
    sheet, has_predictions = _tidy_sheet(path, options)
    every_row = rows_by_run(sheet, options.factors)
    states = unfinished_rows(sheet)
    require_known_states(sheet, options.finished)
    # A run that was started again after a crash has rows of both kinds.
    rows = {key: block[states[block] == ""] for key, block in every_row.items()}
    read = _from_predictions if has_predictions else _from_scores
    finished = read(sheet, {key: block for key, block in rows.items() if len(block)}, options)

    by_task: dict[str, dict[RunKey, Run]] = defaultdict(dict)
    codes, data_sets = sheet.labels(sheet.find("dataset"), required=False)
    for key, block in every_row.items():
        run = finished.runs.get(key) or _unfinished_run(key, states[block[-1]])
        by_task[key.task][key] = replace(run, dataset=data_sets[codes[block[0]]])
    report_name = path.stem if isinstance(path, Path) else "results"
    tasks = [
        build_task(
            name or report_name,
            runs,
            finished.described.get(name, []),
            options.test_over_train,
            is_named_by_level=_is_named_by_level(sheet, options),
        )
        for name, runs in by_task.items()
    ]
    question = _question(tasks, finished.metric, options, METRICS | dict(finished.scorers))
    if question.pairs == "baseline":
        tasks = [_with_method(task, question.baseline) for task in tasks]
    provenance = {
        "Source": f"{Path(sheet.name).name}, with {count(len(sheet.frame), 'row')} used",
        "SHA-256": sheet.sha256,
        "Not known": "how these runs were trained, and how their settings were chosen",
        "Reported with": f"ordbench {ordbench.__version__}",
    }
    metrics = list(finished.scorers) or [finished.metric]
    caveats = [*sheet.caveats, *warn_if_unpaired(every_row)]
    return Results(report_name, question, tasks, metrics, provenance=provenance, caveats=caveats)


def _tidy_sheet(path: Path | pd.DataFrame, options: CompareOptions) -> tuple[Sheet, bool]:
    """Read the rows that count. Say whether they are predictions, and not runs."""
    usual = [name for names in USUAL_NAMES.values() for name in names]
    expected = [*usual, *options.factors, *options.columns.values(), options.metric]
    sheet = replace(Sheet.read(path, expected), named=options.columns, scored_split=options.split)
    for role in options.columns:
        sheet.role(role)  # This refuses a column that the table lacks.
    sheet = tidying.final_rows(sheet, options.factors)
    if not options.factors:
        sheet = tidying.with_a_method_column(sheet, options.metric)
    score = sheet.score(options.metric)
    has_predictions = sheet.role("predicted") is not None and score is None
    names = map(sheet.find, options.factors) if options.factors else [sheet.role("method")]
    if keys := [column for column in (*names, sheet.role("seed")) if column is not None]:
        sheet = tidying.identified_rows(sheet, keys, score)
    if (split := sheet.role("split")) is not None and split in keys:  # It is a factor.
        return sheet, has_predictions
    return tidying.held_out_rows(sheet, with_validation=has_predictions), has_predictions


def _from_predictions(sheet: Sheet, rows: RowsByRun, options: CompareOptions) -> _Finished:
    metric = metric_name(options.metric) if isinstance(options.metric, str) else options.metric
    predictions = PredictionRows(sheet, metric, options.ranks)
    runs = {key: predictions.run(key.run(), rows[key], key.task, key.title) for key in rows}
    if options.test_over_train is None and predictions.folds_share_images():
        raise InputError(
            f"{sheet.name}: an image is tested in two folds, so they are no cross-validation. "
            "Give --test-over-train, the number of test images per training image. If each "
            "fold numbers its images anew, that is 1 / (folds − 1)."
        )
    return _Finished(runs, predictions.metric, predictions.metrics, predictions.described)


def _from_scores(sheet: Sheet, rows: RowsByRun, options: CompareOptions) -> _Finished:
    if not isinstance(options.metric, str):
        raise InputError(f"{sheet.name} has no predictions to score. Give a column as the metric.")
    metric = metric_name(options.metric)
    if (test_column := sheet.score(options.metric)) is None:
        remedy = "Give --metric one of these, or give predictions as image, rank and predicted."
        test_column = sheet.require(options.metric, remedy=remedy)
    test = sheet.numbers(test_column)
    val_column = sheet.find(f"val_{metric}")
    val = np.full(len(test), np.nan) if val_column is None else sheet.numbers(val_column)
    if not np.isfinite(test).any():
        raise InputError(f"{sheet.name}: the column {sheet.header[test_column]} holds no score.")
    runs = {}
    for key, (row, *repeats) in rows.items():
        if repeats:
            raise InputError(
                f"{sheet.name}, line {sheet.line(repeats[0])} is the same run as line "
                f"{sheet.line(row)}. Drop one, or tell them apart by --seed-col, --task-col, "
                "--fold-col or --factors."
            )
        if math.isfinite(test[row]):
            val_scores = {metric: float(val[row])} if math.isfinite(val[row]) else {}
            runs[key] = key.run(test={metric: float(test[row])}, val=val_scores)
        else:
            runs[key] = key.run("diverged", reason="no finite score in the file")
    return _Finished(runs, metric)


def _unfinished_run(key: RunKey, state: str) -> Run:
    return key.run(STATES[state], reason="" if state == STATES[state] else f"its state is {state}")


def _is_named_by_level(sheet: Sheet, options: CompareOptions) -> bool:
    """Say whether `--factors method` names a method clm, and not method=clm as a flag may ask."""
    factors = [sheet.header[sheet.require(name)] for name in options.factors]
    is_only_factor = [bare_name(without_prefix(factor)) for factor in factors] == [METHOD]
    return is_only_factor and f"{factors[0]}=" not in f"{options.baseline} {options.focus}"


def _with_method(task: Task, name: str) -> Task:
    """Add a method without runs, unless the task has it."""
    if any(method.name == name for method in task.methods):
        return task
    return replace(task, methods=[Method(name, []), *task.methods])


def _question(
    tasks: Sequence[Task], metric: str, options: CompareOptions, scorers: Mapping[str, Scorer]
) -> Question:
    names = dict.fromkeys(method.name for task in tasks for method in task.methods)
    for flag, name in (("--baseline", options.baseline), ("--focus", options.focus)):
        if name is not None and name not in names:
            raise InputError(f"{flag}: {unknown('method', name, names)}")
    higher = options.higher_is_better
    if higher is None:
        if (known := scorers.get(metric) or built_in_metric(metric)) is None:
            raise InputError(
                f"{metric} is not a built-in metric, so say which way is better: "
                "--higher-is-better or --lower-is-better."
            )
        higher = known.higher_is_better
    pairs = options.pairs or ("baseline" if options.baseline is not None else "all")
    is_grid_only = len(options.factors) > 1 and options.baseline is None and options.pairs is None
    # A metric of unknown scale has no default margin.
    margin = options.margin or (DEFAULT_MARGIN if metric in scorers else None)
    baseline = options.baseline or next(iter(names))
    family: Any = "none" if is_grid_only else pairs
    return Question(metric, higher, baseline, family, margin, focus=options.focus, scorers=scorers)
