"""A sweep's progress: a line a finished trial, and in a terminal a bar below them."""

import time
from datetime import timedelta

from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from ordbench.bench.plan import Plan
from ordbench.bench.records import Failure, Result
from ordbench.bench.selection import Standing
from ordbench.bench.trial import Trial
from ordbench.cli.terminal import console, say
from ordbench.reports.tables import UNDEFINED


class SweepProgress:
    def __init__(self, plan: Plan, standing: Standing) -> None:
        self._plan, self._placed = plan, plan.by_id()
        self._trials, self._ended = standing.to_do, 0
        known = sum(map(self._work, standing.ready))
        self._total = known * standing.to_do / max(len(standing.ready), 1)
        self._done: dict[str, float] = {}
        self._started: float | None = None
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
        self._started = self._started or time.monotonic()
        self._done[trial.id] = share * self._work(trial)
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

    def _work(self, trial: Trial) -> float:
        """Pixels to train on: a rough measure that keeps small and large tasks in proportion."""
        data = self._plan.data[trial.dataset]
        return trial.options["train"]["epochs"] * data.images["train"] * data.size[0] * data.size[1]

    def _share(self) -> float:
        return 1 if self._ended >= self._trials else min(sum(self._done.values()) / self._total, 1)

    def _time_left(self) -> str:
        if not self._started or not (share := self._share()):
            return "estimating the time left"
        seconds = (time.monotonic() - self._started) * (1 - share) / share
        return f"{timedelta(seconds=round(seconds))} left"
