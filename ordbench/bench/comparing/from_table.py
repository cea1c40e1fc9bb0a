"""Reads another tool's results from a table with one row per run or per prediction."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import ordbench
from ordbench.bench.comparing import tidying
from ordbench.bench.comparing.column_names import (
    USUAL_NAMES,
    metric_name,
    without_prefix,
)
from ordbench.bench.comparing.prediction_table import PredictionRows
from ordbench.bench.comparing.run_states import STATES, require_known_states, unfinished_rows
from ordbench.bench.comparing.sheet import Sheet
from ordbench.data.tables import bare_name, clean_id
from ordbench.errors import InputError, count, unknown
from ordbench.reports.analysis.grids import METHOD
from ordbench.reports.results import Label, Method, Question, Results, Run, Scored, Task, by_key
from ordbench.reports.settings import DEFAULT_MARGIN, Pairs
from ordbench.scoring.metrics import METRICS, built_in_metric
from ordbench.scoring.scorers import Scorer
from ordbench.settings import describe_setting

_SUMMARIES = {"total", "mean", "average", "avg", "median", "sd", "std", "nan", "n/a"}
"""A row with such a name summarises other rows, and must not count as a run."""


@dataclass(frozen=True)
class Request:
    """The flags of `compare`."""

    metric: Any
    """A column or a metric's name. For predictions, it may be a plug-in or its class."""
    baseline: str | None = None
    factors: Sequence[str] = ()
    ranks: int | None = None
    pairs: Pairs | None = None
    margin: float | None = None
    higher_is_better: bool | None = None
    test_over_train: float | None = None
    focus: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """The columns that flags such as --seed-col name, by role."""
    finished: Sequence[str] = ()
    """More states that mean that a run has finished."""
    split: Scored = "test"


class _Key(NamedTuple):
    task: str
    method: str
    levels: tuple[str, ...]
    fold: Label
    seed: Label


def read_results(path: Path | pd.DataFrame, request: Request) -> Results:
    """Read a table's file, or a DataFrame as if it had been saved as CSV."""
    sheet, has_predictions = _tidy_sheet(path, request)
    factors, every_row = _rows_by_run(sheet, request)
    states = unfinished_rows(sheet)
    require_known_states(sheet, request.finished)
    # A run that was started again after a crash has both rows.
    finished = {key: block[states[block] == ""] for key, block in every_row.items()}
    rows = {key: block for key, block in finished.items() if len(block)}
    is_named = isinstance(request.metric, str)
    metric = metric_name(request.metric) if is_named else request.metric
    metrics, scorers = [metric], dict(METRICS)
    described: dict[str, list[str]] = {}
    if has_predictions:
        predictions = PredictionRows(sheet, metric, request.ranks)
        runs = {}
        for key in rows:
            title = ", ".join(filter(None, (key.method, *key.levels, f"seed {key.seed}")))
            runs[key] = predictions.run(_run(key, factors), rows[key], key.task, title)
        if request.test_over_train is None and predictions.folds_share_images():
            raise InputError(
                f"{sheet.name}: an image is tested in two folds, so they are no cross-validation. "
                "Give --test-over-train, the number of test images per training image. If each "
                "fold numbers its images anew, that is 1 / (folds − 1)."
            )
        metric, metrics = predictions.metric, list(predictions.metrics)
        scorers |= predictions.metrics
        described = predictions.described
    elif not is_named:
        raise InputError(f"{sheet.name} has no predictions to score. Give a column as the metric.")
    else:
        runs = _scored_runs(sheet, rows, factors, request.metric)

    for key in every_row.keys() - rows.keys():
        state = states[every_row[key][-1]]
        reason = "" if state == STATES[state] else f"its state is {state}"
        runs[key] = _run(key, factors, STATES[state], reason=reason)

    report_name = path.stem if isinstance(path, Path) else "results"
    by_task: dict[str, dict[_Key, Run]] = defaultdict(dict)
    codes, data_sets = sheet.labels(sheet.find("dataset"), required=False)
    for key, block in every_row.items():
        by_task[key.task][key] = replace(runs[key], dataset=data_sets[codes[block[0]]])
    tasks = [
        _task(name or report_name, task_runs, factors, described.get(name, []), request)
        for name, task_runs in by_task.items()
    ]
    question = _question(tasks, metric, request, scorers)
    caveats = [*sheet.caveats, *_unpaired(every_row)]
    for index, task in enumerate(tasks):
        if question.pairs == "baseline" and all(m.name != question.baseline for m in task.methods):
            tasks[index] = replace(task, methods=[Method(question.baseline, []), *task.methods])
    provenance = {
        "Source": f"{Path(sheet.name).name}, with {count(len(sheet.frame), 'row')} used",
        "SHA-256": sheet.sha256,
        "Not known": "how these runs were trained, and how their settings were chosen",
        "Reported with": f"ordbench {ordbench.__version__}",
    }
    return Results(report_name, question, tasks, metrics, provenance=provenance, caveats=caveats)


def _tidy_sheet(path: Path | pd.DataFrame, request: Request) -> tuple[Sheet, bool]:
    """Read the rows that count. Say whether they are predictions, and not runs."""
    usual = [name for names in USUAL_NAMES.values() for name in names]
    expected = [*usual, *request.factors, *request.columns.values(), request.metric]
    sheet = replace(Sheet.read(path, expected), named=request.columns, scored_split=request.split)
    for role in request.columns:
        sheet.role(role)
    sheet = tidying.final_rows(sheet, request.factors)
    if not request.factors:
        sheet = tidying.with_a_method_column(sheet, request.metric)
    score = sheet.score(request.metric)
    has_predictions = sheet.role("predicted") is not None and score is None
    names = map(sheet.find, request.factors) if request.factors else [sheet.role("method")]
    if keys := [column for column in (*names, sheet.role("seed")) if column is not None]:
        sheet = tidying.identified_rows(sheet, keys, score)
    if (split := sheet.role("split")) is not None and split in keys:  # It is a factor.
        return sheet, has_predictions
    return tidying.held_out_rows(sheet, with_validation=has_predictions), has_predictions


def _unpaired(keys: Iterable[_Key]) -> list[str]:
    methods_by_seed = by_key((key.seed, (key.method, key.levels)) for key in keys).values()
    methods = [set(each) for each in methods_by_seed]
    if max(map(len, methods)) > 1 or len(set().union(*methods)) < 2:
        return []
    return [
        "Each method has seeds of its own, so no runs can be paired and nothing is tested. To pair "
        "them, number each method's runs in a column, and name that with --seed-col."
    ]


def _rows_by_run(sheet: Sheet, request: Request) -> tuple[list[str], dict[_Key, NDArray[np.intp]]]:
    """Return the factors as the header spells them, and each run's rows in the table's order."""
    columns = [sheet.require(name, remedy="Check --factors.") for name in request.factors]
    if len(set(columns)) < len(columns):
        raise InputError("--factors names a column twice. List each once.")
    if not columns or METHOD in sheet.named:
        method: int | None = sheet.require_role(METHOD)
    else:
        method = sheet.find(METHOD)
    task = sheet.role("task")
    if task is None and len(sheet.labels(sheet.find("dataset"), required=False)[1]) > 1:
        task = sheet.find("dataset")
    seeds = sheet.role("seed")
    if sheet.find("trial") is not None and "seed" not in sheet.named:
        # In our own files, a fresh seed is paired by the seed that it replaces: its replicate.
        seeds = sheet.find("replicate", *USUAL_NAMES["seed"])
    parts = [
        sheet.names(None if task in columns else task, str, _SUMMARIES),
        sheet.names(None if method in columns else method, str, ["total"]),
        *(sheet.names(column, _as_number, ["total"]) for column in columns),
        sheet.names(sheet.role("fold"), _as_number, _SUMMARIES),
        sheet.names(seeds, _as_number, _SUMMARIES),
    ]
    for column, (_, levels) in zip(columns, parts[2:], strict=False):
        if len(levels) < 2:
            problem = f"{sheet.header[column]} has only one level. Leave it out of --factors"
            raise InputError(f"{sheet.name}: {problem}.")
    run = np.zeros(len(sheet.frame), np.int64)
    for codes, labels in parts:
        run = run * len(labels) + codes
    order = np.argsort(run, kind="stable")
    rows = {}
    starts = np.flatnonzero(np.diff(run[order])) + 1
    for block in sorted(np.split(order, starts), key=lambda block: block[0]):
        task_name, name, *levels, fold, seed = (labels[codes[block[0]]] for codes, labels in parts)
        rows[_Key(task_name, name, tuple(levels), _label(fold), _label(seed))] = block
    return [sheet.header[column] for column in columns], rows


def _scored_runs(
    sheet: Sheet, rows: Mapping[_Key, NDArray[np.intp]], factors: Sequence[str], asked: str
) -> dict[_Key, Run]:
    remedy = "Give --metric one of these, or give predictions as image, rank and predicted."
    metric = metric_name(asked)
    if (test_column := sheet.score(asked)) is None:
        test_column = sheet.require(asked, remedy=remedy)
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
            runs[key] = _run(key, factors, test={metric: float(test[row])}, val=val_scores)
        else:
            runs[key] = _run(key, factors, "diverged", reason="no finite score in the file")
    return runs


def _run(key: _Key, factors: Sequence[str], state: Any = "done", **fields: Any) -> Run:
    setting = dict(zip(factors, key.levels, strict=True))
    return Run("", key.seed, key.fold, key.seed, setting, state, headline=True, **fields)


def _task(
    name: str, runs: Mapping[_Key, Run], factors: Sequence[str], notes: list[str], request: Request
) -> Task:
    """Build a task. Each setting of a grid is a method, since no validation chose among them."""
    seeds = _ordered(key.seed for key in runs)
    folds = _ordered(key.fold for key in runs)
    present = by_key(((k.task, k.method, k.levels), (k.fold, k.seed)) for k in runs)
    slots = {(key.fold, key.seed) for key in runs}
    # A seed is missing only if the methods share their seeds: most or one of them have them all.
    are_shared = 2 * len(runs) > len(present) * len(slots)
    are_shared |= any(len(filled) == len(slots) for filled in present.values())
    if not are_shared or len(slots) < len(seeds) * len(folds):
        by_fold = by_key(((k.method, k.levels, k.fold), k.seed) for k in runs)
        seeds = max(map(_ordered, by_fold.values()), key=len)
    is_spelt_out = factors and f"{factors[0]}=" in f"{request.baseline} {request.focus}"
    only_factor_is_method = [bare_name(without_prefix(f)) for f in factors] == [
        METHOD
    ] and not is_spelt_out
    methods = []
    grids: dict[str, list[Run]] = defaultdict(list)
    for (task, method, levels), filled in present.items():
        wanted = sorted(slots if are_shared else filled, key=lambda slot: [*map(_sort_key, slot)])
        keys = [_Key(task, method, levels, *slot) for slot in wanted]
        cell = [runs.get(k) or _run(k, factors, "missing", reason="not in the file") for k in keys]
        title = levels[0] if only_factor_is_method else describe_setting(cell[0].setting)
        methods.append(Method(", ".join(filter(None, (method, title))), cell))
        grids[method] += cell
    ratio = request.test_over_train
    if len(folds) > 1 and ratio is None:
        ratio = 1 / (len(folds) - 1)
        notes.append(
            f"The folds are taken to be a {len(folds)}-fold cross-validation, with {ratio:.3g} "
            "test images for each training image. --test-over-train gives another ratio."
        )
    factorial = [Method(method, grid) for method, grid in grids.items()] if factors else []
    return Task(
        *(name, notes, methods, seeds, folds, ratio or math.nan),
        factorial=factorial,
        has_validation=all(run.val for run in runs.values() if run.state == "done"),
    )


def _question(
    tasks: Sequence[Task], metric: str, request: Request, scorers: Mapping[str, Scorer]
) -> Question:
    names = dict.fromkeys(method.name for task in tasks for method in task.methods)
    for flag, name in (("--baseline", request.baseline), ("--focus", request.focus)):
        if name is not None and name not in names:
            raise InputError(f"{flag}: {unknown('method', name, names)}")
    higher = request.higher_is_better
    if higher is None:
        if (known := scorers.get(metric) or built_in_metric(metric)) is None:
            raise InputError(
                f"{metric} is not a built-in metric, so say which way is better: "
                "--higher-is-better or --lower-is-better."
            )
        higher = known.higher_is_better
    pairs = request.pairs or ("baseline" if request.baseline is not None else "all")
    is_grid_only = request.factors[1:] and request.baseline is None and request.pairs is None
    # A metric of unknown scale has no default margin.
    margin = request.margin or (DEFAULT_MARGIN if metric in scorers else None)
    baseline = request.baseline or next(iter(names))
    family: Any = "none" if is_grid_only else pairs
    return Question(metric, higher, baseline, family, margin, focus=request.focus, scorers=scorers)


def _as_number(text: str) -> float | str:
    """Parse a number, so that 1e-3 and 0.001 are one level. Long seeds stay exact as integers."""
    try:
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        return text
    return number if isinstance(number, int) or math.isfinite(number) else text


def _label(text: str) -> Label:
    return int(text) if re.fullmatch("[0-9]{1,100}", text := clean_id(text) or "0") else text


def _ordered(labels: Iterable[Label]) -> list[Label]:
    return sorted(set(labels), key=_sort_key)


def _sort_key(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label
