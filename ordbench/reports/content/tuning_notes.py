"""Says when a method may be undertuned: its winner lies at the edge of what was tried."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from ordbench.errors import count
from ordbench.reports.results import Label, Method, Run, Task, by_key
from ordbench.reports.wording import listed

EDGE = 0.25
"""The part of a searched range, at each end, in which the outermost value counts as its edge."""


def notes(task: Task, method: Method) -> Iterator[str]:
    edges = by_key((edge, fold) for fold in task.folds for edge in _edges(method, fold))
    found = [
        edge + (f" (in {len(folds)} of {len(task.folds)} folds)" if task.is_folded else "")
        for edge, folds in edges.items()
        if 2 * len(folds) >= len(task.folds)  # In fewer, it is likely to be chance.
    ]
    if found:
        yield (
            f"{method.name}: the winner lies at the edge of its range, with {listed(found)}. "
            "A wider range may do better."
        )
    finished = [run for run in method.headline if run.state == "done" and run.curve]
    if late := _still_improving(finished):
        yield (
            f"{method.name}: in {late} of {count(len(finished), 'final run')}, the validation "
            "score was still improving at the last epoch. More train.epochs may do better."
        )


def _edges(method: Method, fold: Label) -> Iterator[str]:
    """Name the winner's numbers that are the lowest or highest of three or more that were tried."""
    winner = next((run.setting for run in method.headline if run.fold == fold), {})
    for key, value in winner.items():
        tried = [run.setting[key] for run in method.runs if run.fold == fold and key in run.setting]
        if not all(map(_is_number, tried)) or len(set(tried)) < 3 or value == 0:
            continue
        position = _position(value, method.search.space[key]) if method.search else None
        if value == min(tried) and (position is None or position < EDGE):
            yield f"the lowest {key} that was tried"
        if value == max(tried) and (position is None or position > 1 - EDGE):
            yield f"the highest {key} that was tried"


def _position(value: float, written: dict[str, Sequence[Any]]) -> float | None:
    """Return where a value lies in a range, from 0 to 1. A list of choices has no scale."""
    ((kind, ends),) = written.items()
    if kind == "choice":
        return None
    low, high, value = map(math.log if kind.startswith("log") else float, (*ends, value))
    return (value - low) / (high - low)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _still_improving(runs: Sequence[Run]) -> int:
    """Count the runs whose best epoch is their last. In under half of them, it may be chance."""
    curves = [run.curve.val for run in runs if run.curve]
    late = sum(
        run.epoch == len(curve) > 1 and curve[-1] is not None
        for run, curve in zip(runs, curves, strict=True)
    )
    return late if 2 * late >= len(runs) else 0
