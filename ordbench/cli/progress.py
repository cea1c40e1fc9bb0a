"""A sweep's progress: a line a finished trial, and in a terminal a bar below them."""

import time
from datetime import timedelta

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from ordbench.bench.estimate import Estimate
from ordbench.bench.plan import Plan
from ordbench.bench.records import Failure, Result
from ordbench.bench.selection import Standing
from ordbench.bench.trial import Trial
from ordbench.cli.terminal import console, say
from ordbench.reports.tables import UNDEFINED


class SweepProgress:
    def __init__(self, plan: Plan, standing: Standing) -> None:
        self._placed, self._estimate = plan.by_id(), Estimate(plan, standing)
        self._trials, self._ended = standing.to_do, 0
        self.bar = Progress(
            SpinnerColumn(),
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self.bar.add_task("starting", total=1)

    def advanced(self, trial: Trial, share: float) -> None:
        self._estimate.advanced(trial, share, time.monotonic())
        description = f"{self._ended} of {self._trials} trials, {self._time_left()}"
        self.bar.update(self._task, completed=self._share(), description=description)

    def ended(self, trial: Trial, end: Result | Failure) -> None:
        self._ended += 1
        self.advanced(trial, 1)
        if isinstance(end, Failure):
            outcome = f"failed ({end.reason})"
        elif end.state == "diverged":
            outcome = f"diverged ({end.reason})"
        else:
            score = end.val[trial.metric]
            outcome = f"val {trial.metric} {UNDEFINED if score is None else format(score, '.3f')}"
        position = f"[{self._ended:{len(str(self._trials))}}/{self._trials}]"
        say(f"{position} {self._placed[trial.id].title}: {outcome}, {self._time_left()}")

    def _share(self) -> float:
        return 1 if self._ended >= self._trials else self._estimate.share()

    def _time_left(self) -> str:
        if not (share := self._share()):
            return "estimating the time left"
        seconds = self._estimate.elapsed * (1 - share) / share
        return f"{timedelta(seconds=round(seconds))} left"
