"""Says what a command is doing while it works."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

from ordbench.errors import count

if TYPE_CHECKING:
    from ordbench.bench.results.report import Report
    from ordbench.bench.store import Failure, Placed, Plan, Result
    from ordbench.bench.store.selection import TrialsLeft
    from ordbench.bench.trial import Trial
    from ordbench.data.manifest import Dataset


@dataclass(frozen=True)
class Progress:
    ended: int
    total: int
    fraction: float
    seconds_left: float | None


class Observer:
    """Prints a line for each event of a command. Override `note` to redirect the lines."""

    def note(self, text: str) -> None:
        print(text, flush=True)

    def warn(self, text: str) -> None:
        print(text, file=sys.stderr)

    def counting(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        """Watch a long task, such as an import, which calls the given function after each item."""
        return nullcontext(lambda: None)

    def imported(self, dataset: "Dataset") -> None:
        manifest = dataset.manifest
        self.note(f"{dataset.folder}: {count(manifest.index.images, 'image')}")
        self.note(f"Labels from {manifest.origin}.\n{manifest.protocol}")
        for warning in manifest.warnings:
            self.note(f"Warning: {warning}")

    def planned(self, plan: "Plan", left: "TrialsLeft") -> None:
        from ordbench.bench.results.from_store import planned_tasks
        from ordbench.reports.content.fairness_text import warnings

        total = count(len(left.done) + left.to_do, "trial")
        line = f"{plan.name}: {total}, {len(left.done)} done, {left.to_do} to do"
        if left.waiting and any(entry.search for entry in plan.entries):
            line += f" ({left.waiting} of them once their settings are proposed or chosen)"
        elif left.waiting:
            line += f" ({left.waiting} of them on fresh seeds, once their settings are chosen)"
        self.note(line)
        for warning in warnings(planned_tasks(plan)):
            self.note(f"Warning: {warning}")

    def advanced(self, trial: "Trial", progress: Progress) -> None:
        """Is called when a trial has finished some more epochs."""

    def ended(self, placed: "Placed", end: "Result | Failure", progress: Progress) -> None:
        position = f"[{progress.ended:{len(str(progress.total))}}/{progress.total}]"
        outcome = end.summary(placed.trial.metric)
        self.note(f"{position} {placed.title}: {outcome}, {time_left(progress.seconds_left)}")

    def reported(self, report: "Report") -> None:
        """Is called when a run has written its report. The run may still wait for MLflow."""
        self.note(f"Trained {count(report.trained, 'trial')}.\nReport: {report.folder}/report.html")


def time_left(seconds: float | None) -> str:
    if seconds is None:
        return "estimating the time left"
    return f"{timedelta(seconds=round(seconds))} left"
