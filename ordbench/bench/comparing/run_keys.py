"""Finds which rows of another tool's table belong to which run."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ordbench.bench.comparing.column_names import USUAL_NAMES
from ordbench.bench.comparing.sheet import Sheet
from ordbench.data.tables import clean_id
from ordbench.errors import InputError
from ordbench.reports.analysis.grids import METHOD
from ordbench.reports.results import Label, Run, by_key

_SUMMARIES = {"total", "mean", "average", "avg", "median", "sd", "std", "nan", "n/a"}
"""A row with such a name summarises other rows, and must not count as a run."""


class RunKey(NamedTuple):
    """What tells one run of the table from the others."""

    task: str
    method: str
    setting: tuple[tuple[str, str], ...]
    """Each factor, as the header spells it, with its level."""
    fold: Label
    seed: Label

    @property
    def name(self) -> str:
        """What --logits and --scores call its method. In a grid without methods, its levels."""
        return self.method or " ".join(level for _, level in self.setting)

    @property
    def title(self) -> str:
        levels = (level for _, level in self.setting)
        return ", ".join(filter(None, (self.method, *levels, f"seed {self.seed}")))

    def run(self, state: Any = "done", **fields: Any) -> Run:
        setting = dict(self.setting)
        return Run("", self.seed, self.fold, self.seed, setting, state, headline=True, **fields)


RowsByRun = Mapping[RunKey, NDArray[np.intp]]


def rows_by_run(sheet: Sheet, factors: Sequence[str]) -> RowsByRun:
    """Return each run's rows. Both the runs and their rows are in the table's order."""
    columns = [sheet.require(name, remedy="Check --factors.") for name in factors]
    if len(set(columns)) < len(columns):
        raise InputError("--factors names a column twice. List each once.")
    needs_method = not columns or METHOD in sheet.named
    method = sheet.require_role(METHOD) if needs_method else sheet.find(METHOD)
    task = _task_column(sheet)
    seed = seed_column(sheet)
    parts = [
        sheet.names(None if task in columns else task, str, _SUMMARIES),
        sheet.names(None if method in columns else method, str, ["total"]),
        *(sheet.names(column, _as_number, ["total"]) for column in columns),
        sheet.names(sheet.role("fold"), _as_number, _SUMMARIES),
        sheet.names(seed, _as_number, _SUMMARIES),
    ]
    headings = [sheet.header[column] for column in columns]
    for heading, (_, levels) in zip(headings, parts[2:-2], strict=True):
        if len(levels) < 2:
            problem = f"{heading} has only one level. Leave it out of --factors"
            raise InputError(f"{sheet.name}: {problem}.")
    run_number = np.zeros(len(sheet.frame), np.int64)
    for codes, labels in parts:
        run_number = run_number * len(labels) + codes
    order = np.argsort(run_number, kind="stable")
    starts = np.flatnonzero(np.diff(run_number[order])) + 1
    rows = {}
    for block in sorted(np.split(order, starts), key=lambda block: block[0]):
        cells = [labels[codes[block[0]]] for codes, labels in parts]
        setting = tuple(zip(headings, cells[2:-2], strict=True))
        rows[RunKey(cells[0], cells[1], setting, _label(cells[-2]), _label(cells[-1]))] = block
    return rows


def warn_if_unpaired(keys: Iterable[RunKey]) -> Iterator[str]:
    by_seed = by_key((key.seed, (key.method, key.setting)) for key in keys)
    methods = [set(of_seed) for of_seed in by_seed.values()]
    if max(map(len, methods)) == 1 and len(set().union(*methods)) > 1:
        yield (
            "Each method has seeds of its own, so no runs can be paired and nothing is tested. To "
            "pair them, number each method's runs in a column, and name that with --seed-col."
        )


def _task_column(sheet: Sheet) -> int | None:
    """Find the column of tasks. Without one, several data sets are the tasks."""
    if (task := sheet.role("task")) is not None:
        return task
    column = sheet.find("dataset")
    _, data_sets = sheet.labels(column, required=False)
    return column if len(data_sets) > 1 else None


def seed_column(sheet: Sheet) -> int | None:
    column = sheet.role("seed")
    if sheet.find("trial") is not None and "seed" not in sheet.named:
        # In our own files, a fresh seed is paired by the seed that it replaces: its replicate.
        column = sheet.find("replicate", *USUAL_NAMES["seed"])
    return column


def _as_number(text: str) -> float | str:
    """Parse a number, so that 1e-3 and 0.001 are one level. Long seeds stay exact as integers."""
    try:
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        return text
    return number if isinstance(number, int) or math.isfinite(number) else text


def _label(text: str) -> Label:
    text = clean_id(text) or "0"
    return int(text) if re.fullmatch("[0-9]{1,100}", text) else text
