"""Gives a stored sweep as pandas DataFrames. This needs neither torch nor the images."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ordbench.bench.results.from_store import gather
from ordbench.bench.store import Store
from ordbench.errors import InputError, unknown
from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.content.layout import csv_tables
from ordbench.reports.content.topics.training import run_rows
from ordbench.reports.csv_files import Rows
from ordbench.reports.results import Results, Scored

_STORE = "ordbench-store"


def load_runs(sweep: str, store: str | Path = _STORE) -> pd.DataFrame:
    """Return one row per run, with the columns of runs.csv.

    Args:
        sweep: The sweep's name.
        store: The result store.
    """
    return _frame(run_rows(_results(sweep, store)))


def table_as_frame(analysis: Analysis, name: str) -> pd.DataFrame:
    tables = csv_tables()
    _check("table", name, tables)
    return _frame(tables[name](analysis))


def _frame(table: Rows) -> pd.DataFrame:
    header, *rows = table
    scores = [name for name in header if name.startswith(("val_", "test_"))]
    return pd.DataFrame(rows, columns=header).astype(dict.fromkeys(scores, float))


def load_predictions(
    sweep: str,
    store: str | Path = _STORE,
    *,
    split: Scored = "test",
    task: str | None = None,
    method: str | None = None,
    headline: bool = True,
) -> pd.DataFrame:
    """Return one row per image and finished run, in the form that `compare` reads.

    Args:
        sweep: The sweep's name.
        store: The result store.
        split: `test` or `val`.
        task: Keep only this task.
        method: Keep only this method.
        headline: Keep only the runs of the chosen settings. False adds all of a grid's runs.
    """
    tasks = _results(sweep, store).tasks
    _check("split", split, ("val", "test"))
    _check("task", task, (t.name for t in tasks))
    _check("method", method, (m.name for t in tasks for m in t.methods))
    names = ("task", "method", "seed", "replicate", "fold", "trial")
    runs = [
        (t.name, m.name, run)
        for t in tasks
        for m in t.methods
        if task in (None, t.name) and method in (None, m.name)
        for run in (m.headline if headline else m.runs)
    ]
    frames = []
    for task_name, method_name, run in runs:
        if predictions := run.predictions(split):
            labels = (task_name, method_name, run.seed, run.replicate, run.fold, run.trial)
            columns = dict(zip(names, labels, strict=True)) | predictions.columns()
            frames.append(pd.DataFrame(columns))
    if not frames:
        return pd.DataFrame(columns=[*names, "image", "group", "rank", "predicted"])
    return pd.concat(frames, ignore_index=True)


def _results(sweep: str, store: str | Path) -> Results:
    opened = Store(store)
    return gather(opened.plan(sweep), opened)


def _check(kind: str, name: str | None, known: Iterable[str]) -> None:
    if name is not None and name not in (names := dict.fromkeys(known)):
        raise InputError(unknown(kind, name, names))
