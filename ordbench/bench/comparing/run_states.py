"""Reads which of another tool's runs have finished. A crashed run's score is not its result."""

import shlex
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ordbench.bench.comparing.column_names import USUAL_NAMES
from ordbench.bench.comparing.sheet import Sheet

Unfinished = Literal["diverged", "pruned", "failed", "missing"]
_FAILED = "failed fail failure crashed killed error errored aborted cancelled canceled timeout"
_WAITING = "missing running pending scheduled waiting queued paused preempted preempting unfinished"
STATES: dict[str, Unfinished] = {
    "diverged": "diverged",
    "pruned": "pruned",
    **dict.fromkeys([*_FAILED.split(), "stopped", "interrupted", "deleted", "oom"], "failed"),
    **dict.fromkeys([*_WAITING.split(), "incomplete", "not done"], "missing"),
}
_FINISHED = "done finished complete completed success successful succeeded terminated ok active"


def unfinished_rows(sheet: Sheet) -> NDArray[np.object_]:
    """Give each unfinished row its state, a key of STATES, and others an empty text."""
    states = np.full(len(sheet.frame), "", object)
    for _, codes, words in _state_columns(sheet):
        found = np.array([word if word in STATES else "" for word in words], object)[codes]
        states = np.where(states == "", found, states)
    # Ray Tune's `done` can be false for every trial, and then says nothing.
    codes, labels = sheet.labels(sheet.find("done"), str.lower, required=False)
    if {"true", "false"} <= set(words := [label.lower() for label in labels]):
        states[(states == "") & (codes == words.index("false"))] = "not done"
    return states


def require_known_states(sheet: Sheet, also_finished: Sequence[str]) -> None:
    """Refuse a state that may or may not mean that the run has finished."""
    finished = {*_FINISHED.split(), *map(_word, also_finished)}
    for column, codes, words in _state_columns(sheet):
        # Where only the failures are marked, an empty cell means that all went well.
        if "" in words and finished.intersection(words):
            problem = "is empty, unlike in other rows. Write finished or failed"
            raise sheet.error(codes == words.index(""), column, problem)
        if odd := [word for word in words if word and word not in {*STATES, *finished}]:
            raise sheet.error(
                codes == words.index(odd[0]),
                column,
                f"is no known state of a run. If it means finished, give --finished "
                f"{shlex.quote(odd[0])}. If not, write failed in its place, or rename a column "
                "that means something else",
            )


def _state_columns(sheet: Sheet) -> Iterator[tuple[int, NDArray[np.int32], list[str]]]:
    """Yield each column of states, with each row's code and each code's word."""
    named = [sheet.role("state")] if "state" in sheet.named else []
    for column in named or map(sheet.find, (*USUAL_NAMES["state"], "lifecycle_stage")):
        if column is not None:
            codes, labels = sheet.labels(column, _word, required=False)
            yield column, codes, list(map(_word, labels))


def _word(state: str) -> str:
    return state.lower().rstrip(".").rpartition(".")[2]  # As in TrialState.FAIL.
