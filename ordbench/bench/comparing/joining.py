"""Joins several tables into one, although each may have its own names for the columns."""

import hashlib
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from ordbench.bench.comparing.column_names import USUAL_NAMES, without_prefix
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.run_keys import seed_column
from ordbench.bench.comparing.sheet import Sheet
from ordbench.bench.comparing.sources import Source
from ordbench.bench.comparing.true_ranks import true_ranks
from ordbench.data.table_files import table_name
from ordbench.data.tables import bare_name
from ordbench.errors import InputError

_ROLES = [role for role in USUAL_NAMES if role != "state"]
"""Every column of states counts, so those keep their names."""
_KEYS = {bare_name(name) for role in _ROLES for name in (*USUAL_NAMES[role], "trial")}


def joined(sheets: Sequence[Sheet], sources: Sequence[Source], options: CompareOptions) -> Sheet:
    """Stack the tables. A file's name stands in for its method, and its position for its seed."""
    spellings: dict[str, str] = {}
    frames = []
    runs_so_far: Counter[str] = Counter()
    unnamed: dict[str, str] = {}
    for sheet, source in zip(sheets, sources, strict=True):
        frame = _with_usual_names(sheet, options, spellings)
        if source.method is not None:
            if "method" in frame and frame["method"].nunique() > 1:
                raise InputError(f"{sheet.name} has several methods. Give it without a name.")
            frame["method"] = source.method
        elif "method" not in frame and not options.factors:
            frame["method"] = _named_after_file(sheet, source.path, unnamed)
        if "seed" not in frame:
            methods = frame.get("method", pd.Series("", frame.index))
            frame["seed"] = methods.map({name: str(runs_so_far[name]) for name in methods.unique()})
            runs_so_far.update(methods.unique())
        frames.append(frame)
    frame = pd.concat(frames, keys=[sheet.name for sheet in sheets])
    defaults = dict.fromkeys(frame.columns, "") | {"split": "test"}
    return replace(
        sheets[0],
        name="the tables" if len(sheets) > 1 else sheets[0].name,
        sha256=hashlib.sha256("".join(sheet.sha256 for sheet in sheets).encode()).hexdigest(),
        header=list(frame.columns),
        frame=frame.fillna(defaults).set_axis(range(frame.shape[1]), axis=1).astype("category"),
        named={role: role for role in ("label", *options.columns) if role in frame},
        caveats=[caveat for sheet in sheets for caveat in sheet.caveats],
        are_runs_numbered=bool(runs_so_far),
    )


def _with_usual_names(
    sheet: Sheet, options: CompareOptions, spellings: dict[str, str]
) -> pd.DataFrame:
    """Call each role's column by the role, and any other as the first table that has it does."""
    found = {role: sheet.role(role) for role in (*_ROLES, *sheet.named)}
    found["seed"] = seed_column(sheet)
    if options.factors and "method" not in sheet.named:
        found["method"] = sheet.find("method")
    columns = {role: sheet.frame[i].astype(str) for role, i in found.items() if i is not None}
    if found["predicted"] is not None:
        truth = pd.Series(true_ranks(sheet, found["predicted"])[1], sheet.frame.index)
        columns["label"] = truth.map("{:g}".format)
    asked = {*map(bare_name, (*options.factors, *options.by_names))}
    for index, name in enumerate(sheet.header):
        if name and not _is_a_key(name, asked, index in found.values()):
            spelling = spellings.setdefault(bare_name(name), name)
            columns.setdefault(spelling, sheet.frame[index].astype(str))
    return pd.DataFrame(
        {name: column.to_numpy() for name, column in columns.items()}, sheet.frame.index
    )


def _is_a_key(name: str, asked: Collection[str], has_role: bool) -> bool:
    """Say whether a column has a role, or would be taken for one in the joined table."""
    bare = bare_name(without_prefix(name))
    return bare not in asked and (has_role or bare in _KEYS)


def _named_after_file(sheet: Sheet, path: Path | None, taken: dict[str, str]) -> str:
    if path is None:
        raise InputError(f"{sheet.name} has no column of methods. Add one.")
    name = table_name(path)
    if taken.setdefault(name, sheet.name) != sheet.name:
        raise InputError(
            f"{taken[name]} and {sheet.name} would both be the method {name!r}. Name each file's "
            f"method, as in mine={path}. Files under one name are that method's runs."
        )
    return name
