"""Reads a table's columns of predicted ranks, scores, probabilities and logits."""

import numpy as np
from numpy.typing import NDArray

from ordbench.bench.comparing import decoding
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.comparing.run_keys import RowsByRun
from ordbench.bench.comparing.sheet import Sheet
from ordbench.errors import InputError
from ordbench.scoring.scorers import Floats


def ranks_and_scores(
    sheet: Sheet, runs: RowsByRun, options: CompareOptions
) -> tuple[Floats, Floats]:
    """Return each row's predicted rank and its regression's score, with NaN where it has none."""
    ranks = _numbers(sheet, sheet.role("predicted"))
    scores = _numbers(sheet, None)
    if options.scores:
        written = _numbers(sheet, sheet.find("score"))
        for key, rows in runs.items():
            values = ranks[rows] if np.isnan(written[rows]).all() else written[rows]
            if decoding.are_scores(values[~np.isnan(values)], key.name, options):
                scores[rows] = values
                ranks[rows] = np.nan
    return ranks, scores


def log_probabilities(
    sheet: Sheet, runs: RowsByRun, options: CompareOptions, least_ranks: int
) -> Floats | None:
    """Return each row's log-probabilities, or NaN. Their columns set the number of ranks."""
    if not (prefixes := sheet.output_prefixes):
        if options.logits:
            raise InputError(f"--logits: {sheet.name} has no columns logit_0, logit_1 and so on.")
        return None
    num_ranks = least_ranks
    while sheet.find(f"{prefixes[0]}_{num_ranks}") is not None:
        num_ranks += 1
    declared = np.zeros(len(sheet.frame), bool)
    for key, rows in runs.items():
        declared[rows] = options.logits is True or key.name in options.logits
    log_probs = np.full((len(sheet.frame), num_ranks), np.nan)
    for prefix in prefixes:  # Joined tables may each have their own kind.
        if (absent := np.isnan(log_probs).all(1)).any():
            log_probs[absent] = _read(sheet, runs, prefix, num_ranks, declared, absent)
    return log_probs


def _read(
    sheet: Sheet,
    runs: RowsByRun,
    prefix: str,
    num_ranks: int,
    declared: NDArray[np.bool_],
    rows: NDArray[np.bool_],
) -> Floats:
    """Read some `rows` of one kind of columns. `declared` marks the rows that --logits is about."""
    remedy = "Each rank needs one. If the ranks count from 1 to K, give --ranks K."
    columns = [sheet.require(f"{prefix}_{rank}", remedy) for rank in range(num_ranks)]
    values = np.column_stack([sheet.numbers(column) for column in columns])
    are_logits = declared | prefix.startswith("logit")
    with np.errstate(over="ignore"):
        probs = np.exp(values) if prefix == "log_p" else values
    are_valid = np.where(are_logits, np.isfinite(values.max(1)), decoding.are_probabilities(probs))
    if (wrong := rows & ~are_valid & ~np.isnan(values).all(1)).any():
        row = int(wrong.argmax())
        problem = "are not probabilities that sum to 1. If they are logits, give --logits"
        if are_logits[row] or np.isnan(values[row]).any():
            problem = "do not all hold a finite number"
        raise InputError(
            f"{sheet.name}, line {sheet.line(row)}: {sheet.header[columns[0]]} and the columns "
            f"after it {problem}."
        )
    for key, own in runs.items():
        if declared[own[0]] and decoding.are_probabilities(values[own]).all():
            raise InputError(f"--logits: {key.name} has probabilities, and not logits.")
    from_logits = decoding.log_probabilities(values, are_logits=True)
    plain = values if prefix == "log_p" else decoding.log_probabilities(values, are_logits=False)
    return np.where(are_logits[:, None], from_logits, plain)[rows]


def _numbers(sheet: Sheet, column: int | None) -> Floats:
    return np.full(len(sheet.frame), np.nan) if column is None else sheet.numbers(column)
