"""Brings another tool's table into one form: a row per run, or per run and held-out image."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ordbench.bench.comparing.column_names import OUTPUT_PREFIXES, sounds_like_a_metric
from ordbench.bench.comparing.run_states import unfinished_rows
from ordbench.bench.comparing.sheet import Sheet
from ordbench.data.listing import split_named
from ordbench.errors import InputError, count, some

_NOTES = re.compile(r"(?i)(note|remark|comment)s?")


def final_rows(sheet: Sheet, factors: Sequence[str]) -> Sheet:
    """If this is our own runs.csv, keep its headline runs, or with factors its grid's runs."""
    if any(sheet.find(name) is None for name in ("trial", "headline", "fresh", "proposal")):
        return sheet

    def cell_is(name: str, text: str) -> NDArray[np.bool_]:
        codes, labels = sheet.labels(sheet.find(name), required=False)
        return np.array([label.lower() == text for label in labels])[codes]

    kept = cell_is("headline", "true")
    if factors:
        kept = cell_is("fresh", "false") & cell_is("proposal", "")
        for factor in factors:
            kept &= ~cell_is(sheet.header[sheet.require(factor)], "")
    if not kept.any():
        raise InputError(f"{sheet.name} has no headline runs or grid yet. Finish its sweep first.")
    return replace(sheet, frame=sheet.frame[kept])


def with_a_method_column(sheet: Sheet, metric: str, by: Sequence[str]) -> Sheet:
    """Stack a table that has one column of scores, or of predicted ranks, for each method."""
    usual = (sheet.role("method"), sheet.role("predicted"), sheet.score(metric))
    has_outputs = any(sheet.find(f"{p}_{k}") is not None for p in OUTPUT_PREFIXES for k in (0, 1))
    if has_outputs or any(column is not None for column in usual):
        return sheet
    roles = ("task", "seed", "fold", "split", "image", "group", "label")
    found = (*map(sheet.role, roles), *map(sheet.find, ("dataset", *by)))
    keys = list(dict.fromkeys(column for column in found if column is not None))
    others = (i for i, name in enumerate(sheet.header) if name and not _NOTES.fullmatch(name))
    methods = [i for i in others if i not in keys]
    names = [sheet.header[column] for column in methods]
    # With a column for each metric, the table is about one method.
    if not keys or len(methods) < 2 or all(map(sounds_like_a_metric, names)):
        return sheet
    if not all(map(sheet.is_numeric, methods)):
        return sheet
    stacked = pd.concat(
        sheet.frame[[*keys, column]]
        .set_axis(range(len(keys) + 1), axis=1)
        .astype(str)
        .assign(m=name)
        for column, name in zip(methods, names, strict=True)
    )
    values = metric if sheet.role("image") is None else "predicted"
    header = [*(sheet.header[column] for column in keys), values, "method"]
    frame = stacked.set_axis(range(len(header)), axis=1).astype("category")
    caveat = f"Each of the columns {some(names, 8)} is taken to be a method, with its {values}."
    return replace(sheet, header=header, frame=frame, caveats=[*sheet.caveats, caveat])


def splits(sheet: Sheet) -> NDArray[np.str_]:
    """Give each row's split, with `test` for the rows to score and `train` for those to leave out.

    A column that names no split at all means something else.
    """
    column = sheet.role("split")
    codes, labels = sheet.labels(column, str.lower, required=False)
    named = [split_named(label) or "" for label in labels]
    is_certain = "split" in sheet.named or (any(named) and column == sheet.find("split"))
    looks_like_splits = all(named) and set(named) != {"train"}
    if column is None or not (is_certain or looks_like_splits):
        if sheet.scored_split == "val":
            raise InputError(f"{sheet.name} has no column of splits. Leave --split out.")
        return np.full(len(codes), "test")
    rows = np.array(named)[codes]
    if "" in named:
        raise sheet.error(rows == "", column, "is not a split. Write train, val or test")
    if set(named) == {"train"}:
        raise InputError(f"{sheet.name} has only training rows, by its {sheet.header[column]}.")
    if sheet.scored_split not in named:
        other = "val" if sheet.scored_split == "test" else "test"
        raise InputError(
            f"{sheet.name} has no {sheet.scored_split} rows, by its {sheet.header[column]}. "
            f"To score its {other} rows, give --split {other}."
        )
    return rows if sheet.scored_split == "test" else np.where(rows == "val", "test", "train")


def held_out_rows(sheet: Sheet, with_validation: bool) -> Sheet:
    """Leave out the training rows."""
    rows = splits(sheet)
    kept = replace(sheet, frame=sheet.frame[rows != "train" if with_validation else rows == "test"])
    if sheet.scored_split == "val":
        caveat = "The scores are those of the validation rows, although this report says test."
        return replace(kept, caveats=[*kept.caveats, caveat])
    return kept


def identified_rows(sheet: Sheet, keys: Sequence[int], score: int | None) -> Sheet:
    """Leave out a tracker's parent runs, and runs that crashed before logging their settings."""
    has_result = unfinished_rows(sheet) == ""
    if score is not None:
        has_result &= (sheet.frame[score] != "").to_numpy()
    is_named = np.all([sheet.frame[column] != "" for column in keys], axis=0)
    kept = has_result | is_named
    if kept.all() or not kept.any():
        return sheet
    lines = [sheet.line(row) for row in np.flatnonzero(~kept).tolist()]
    caveat = (
        f"Left out {count(len(lines), 'row')} with neither a result nor a full name of its run: "
        f"line {some(lines)}."
    )
    return replace(sheet, frame=sheet.frame[kept], caveats=[*sheet.caveats, caveat])
