"""Reads another tool's results from a table with one row per run or per prediction."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ordbench.bench.comparing import tidying
from ordbench.bench.comparing.assembly import assemble
from ordbench.bench.comparing.column_names import USUAL_NAMES, metric_name, without_prefix
from ordbench.bench.comparing.joining import joined
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.prediction_table import PredictionRows
from ordbench.bench.comparing.run_keys import RowsByRun, RunKey, rows_by_run, warn_if_unpaired
from ordbench.bench.comparing.run_states import STATES, require_known_states, unfinished_rows
from ordbench.bench.comparing.sheet import Sheet
from ordbench.bench.comparing.sources import Source, report_name, sources_of
from ordbench.bench.comparing.tasks import build_task
from ordbench.bench.results.metadata import with_levels
from ordbench.data.tables import bare_name
from ordbench.errors import InputError, count, some
from ordbench.reports.analysis.grids import METHOD
from ordbench.reports.results import Results, Run
from ordbench.scoring.scorers import Scorer


@dataclass(frozen=True)
class _Finished:
    """The finished runs of a table, with their scores or their predictions."""

    runs: dict[RunKey, Run]
    metric: str
    """The name of the tested metric."""
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    """The metrics that were computed from predictions, if there are any."""
    described: Mapping[str, list[str]] = field(default_factory=dict)
    """Sentences about each task's test images."""
    levels: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each test image's name, and its cells in the columns of `by`."""
    ranks: int = 0
    """The size of the scale, if there are predictions."""


def read_results(table: object, options: CompareOptions) -> Results:
    """Read one table or several: files, or DataFrames as if they had been saved as CSV."""
    options.refuse_array_options()
    sources = sources_of(table)
    sheet, has_predictions = _tidy_sheet(sources, options)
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
    name = report_name(sources)
    tasks = [
        build_task(
            task or name,
            runs,
            finished.described.get(task, []),
            options.test_over_train,
            is_named_by_level=_is_named_by_level(sheet, options),
            are_numbered=sheet.are_runs_numbered,
        )
        for task, runs in by_task.items()
    ]
    files = some([source.path.name if source.path else "the DataFrame" for source in sources], 20)
    source = {
        "Source": f"{files}, with {count(len(sheet.frame), 'row')} used",
        "SHA-256": sheet.sha256,
    }
    results = assemble(
        name, tasks, finished.metric, finished.scorers, options, source, finished.ranks
    )
    unpaired = () if has_predictions else warn_if_unpaired(every_row)
    results = replace(results, caveats=[*sheet.caveats, *unpaired])
    if not options.by:
        return results
    if options.metadata is not None:
        return with_levels(results, options.metadata, options.by_names, options.image_col)
    return with_levels(results, finished.levels, options.by_names)


def _read(source: Source, options: CompareOptions, is_alone: bool) -> Sheet:
    usual = [name for names in USUAL_NAMES.values() for name in names]
    expected = [*usual, *options.factors, *options.columns.values(), options.metric, "p_0", "p_1"]
    sheet = Sheet.read(source.content, expected)
    # Among several tables, a flag names the column of those that have it.
    named = {
        role: name
        for role, name in options.columns.items()
        if is_alone or sheet.find(name) is not None
    }
    sheet = replace(sheet, named=named, scored_split=options.split)
    for role in named:
        sheet.role(role)  # This refuses a column that the table lacks.
    sheet = tidying.final_rows(sheet, options.factors)
    if options.factors or source.method:
        return sheet
    return tidying.with_a_method_column(sheet, options.metric, options.by_names)


def _tidy_sheet(sources: Sequence[Source], options: CompareOptions) -> tuple[Sheet, bool]:
    """Read the rows that count. Say whether they are predictions, and not runs."""
    sheets = [_read(source, options, is_alone=len(sources) == 1) for source in sources]
    for role in options.columns.keys() - {role for sheet in sheets for role in sheet.named}:
        raise InputError(f"no table has a column {options.columns[role]!r}. Check --{role}-col.")
    is_plain = len(sources) == 1 and sources[0].method is None
    sheet = sheets[0] if is_plain else joined(sheets, sources, options)
    score = sheet.score(options.metric)
    has_outputs = sheet.output_prefixes or (options.scores and sheet.find("score") is not None)
    has_predictions = bool(sheet.role("predicted") is not None or has_outputs) and score is None
    names = map(sheet.find, options.factors) if options.factors else [sheet.role("method")]
    if keys := [column for column in (*names, sheet.role("seed")) if column is not None]:
        sheet = tidying.identified_rows(sheet, keys, score)
    if (split := sheet.role("split")) is not None and split in keys:  # It is a factor.
        return sheet, has_predictions
    return tidying.held_out_rows(sheet, with_validation=has_predictions), has_predictions


def _from_predictions(sheet: Sheet, rows: RowsByRun, options: CompareOptions) -> _Finished:
    options.require_methods(dict.fromkeys(key.name for key in rows))
    predictions = PredictionRows(sheet, rows, options)
    runs = {key: predictions.run(key.run(), rows[key], key.task, key.title) for key in rows}
    if options.test_over_train is None and predictions.folds_share_images():
        raise InputError(
            f"{sheet.name}: an image is tested in two folds, so they are no cross-validation. "
            "Give --test-over-train, the number of test images per training image. If each "
            "fold numbers its images anew, that is 1 / (folds − 1)."
        )
    levels = predictions.levels(options.by_names) if options.metadata is None else pd.DataFrame()
    return _Finished(
        runs,
        predictions.metric,
        predictions.metrics,
        predictions.described,
        levels,
        predictions.num_ranks,
    )


def _from_scores(sheet: Sheet, rows: RowsByRun, options: CompareOptions) -> _Finished:
    if not isinstance(options.metric, str):
        raise InputError(f"{sheet.name} has no predictions to score. Give a column as the metric.")
    needing_predictions = ("decoder", "by", "logits", "scores", "refer")
    for name in (name for name in needing_predictions if getattr(options, name)):
        raise InputError(f"--{name} needs predictions, but {sheet.name} has one row per run.")
    metric = metric_name(options.metric)
    if (test_column := sheet.score(options.metric)) is None:
        remedy = "Give --metric one of these, or give predictions as image, rank and predicted."
        remedy += " Probabilities in p_0, p_1 and so on may take the place of predicted."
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
