"""One sweep as an experiment, with runs for its methods, its trials and its report.

Every step can be repeated, so after an error the caller starts again with a new Experiment.
"""

import hashlib
import math
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import Self

from mlflow.entities import Metric, Run, RunTag

from ordbench.bench.store import Failure, History, Placed, Result, Store
from ordbench.bench.tracking import values
from ordbench.bench.tracking.method_rows import PARENT, MethodRows, overview_of
from ordbench.bench.tracking.server import Server

REPORT = "ordbench.report"
_BATCH = 800  # MLflow takes 1,000 values per call, parameters and tags included.
_STATUS = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED"}


@dataclass(frozen=True)
class _MirroredRun:
    """What MLflow holds of a run."""

    id: str
    status: str
    ended: int | None
    tags: dict[str, str]
    has_params: bool
    losses: tuple[float, ...] | None = None
    has_dataset: bool = True

    @classmethod
    def of(cls, run: Run) -> Self:
        info, data = run.info, run.data
        losses = None if values.LOSS in data.metrics else ()
        logged = (bool(data.params), losses, bool(run.inputs and run.inputs.dataset_inputs))
        return cls(info.run_id, info.status, info.end_time, data.tags, *logged)


class Experiment:
    def __init__(self, server: Server, store: Store, sweep: str) -> None:
        self._server, self._client, self._store, self._sweep = server, server.client, store, sweep
        # A store's own database needs no identity, and must still be its own after a move.
        self.id = server.experiment(sweep, store.identity() if server.url else "", self._is_ours)
        self._rows = MethodRows(server, self.id)
        self._chosen: set[str] = set()
        self._read_plan()
        self._runs: dict[str, _MirroredRun] = {}
        self._created = False

    def follow(self, trials: Iterable[str]) -> None:
        """Mirror trials that have just made progress or ended."""
        for trial in trials:
            if trial not in self._placed:  # A search has gone on.
                self._read_plan()
            if trial in self._placed:
                if not self._rows.parents:
                    self._rows.update(self._plan, None)
                if trial not in self._runs:
                    self._find_runs(f"tags.`{values.TRIAL}` = '{trial}'")
                self._sync(self._placed[trial], running=True)

    def complete(self, running: Container[str]) -> None:
        """Mirror the whole sweep. An unfinished trial that no driver is running was cut off."""
        self._read_plan()
        overview = overview_of(self._plan, self._store)
        self._chosen = {trial for row in overview.rows for trial in row.trials}
        self._created = True
        while self._created:  # A mirror on another machine may have made the same runs.
            self._created, self._runs = self._rows.update(self._plan, overview), {}
            self._find_runs()
            for trial, placed in self._placed.items():
                if trial not in running:
                    self._sync(placed, running=False)
            self._attach_report()
        for trial, run in self._runs.items():
            if trial not in self._placed and trial not in running and run.status == "RUNNING":
                self._client.set_terminated(run.id, "KILLED")

    def _read_plan(self) -> None:
        self._plan = self._store.plan(self._sweep)
        self._placed = self._plan.by_id()
        self._in_a_grid = {
            trial.id
            for entry in self._plan.entries
            for candidate in (entry.candidates if entry.candidates[1:] else ())
            for trial in candidate.trials
        }

    def _is_ours(self, run: Run) -> bool:
        """Tell by its start, since another store may have trained a trial with the same id."""
        trial = run.data.tags[values.TRIAL]
        history = self._store.load(trial, History) if trial.isalnum() else None
        return history is not None and values.milliseconds(history.started) == run.info.start_time

    def _tags(self, placed: Placed, state: str, reason: str) -> dict[str, str]:
        trial = placed.trial
        role = (
            "grid" if trial.id in self._in_a_grid and trial.id not in self._chosen else "headline"
        )
        tags = values.tags(placed, state, reason, role if trial.final else "search")
        if parent := self._rows.parents.get((placed.task, placed.method)):
            tags[PARENT] = parent
        return tags

    def _find_runs(self, condition: str = "") -> None:
        """Look up the existing runs. If a trial has several, every mirror keeps the same one."""
        twins: dict[str, list[_MirroredRun]] = {}
        for run in self._server.runs(self.id, condition):
            if trial := run.data.tags.get(values.TRIAL):
                twins.setdefault(trial, []).append(_MirroredRun.of(run))
        for trial, runs in twins.items():
            self._runs[trial], *others = sorted(runs, key=lambda run: run.id)
            for other in others:
                self._delete(other.id)

    def _sync(self, placed: Placed, running: bool) -> None:
        trial = placed.trial.id
        # The end is read first, so that the history is at least as new.
        end = self._store.load(trial, Result) or self._store.load(trial, Failure)
        state = "running" if running else "interrupted"
        if end is not None:
            state = end.state if isinstance(end, Result) else "failed"
        tags = self._tags(placed, state, end.reason if end else "")
        status = _STATUS.get(state, "FINISHED")
        ended = values.milliseconds(end.finished) if end else None
        run = self._runs.get(trial)
        is_closed = run and status == run.status != "RUNNING" and ended in (None, run.ended)
        if run and is_closed and tags.items() <= run.tags.items():
            return

        history = self._store.load(trial, History)
        if history is None and end is not None:  # It crashed before it could write one.
            history = History(started=end.finished)
        if history is None:
            return
        if run is not None:
            run = self._continued(run, history, ended, is_finished=status == "FINISHED")
        if run is None:
            run = _MirroredRun.of(
                self._client.create_run(self.id, values.milliseconds(history.started), tags)
            )
            self._created = True
        losses = self._log(run, placed, history, end, tags)
        if status != "RUNNING":
            self._client.set_terminated(run.id, status, ended)
        elif run.status != status:
            self._client.update_run(run.id, status)
        self._runs[trial] = _MirroredRun(run.id, status, ended, tags, True, None if end else losses)

    def _continued(
        self, run: _MirroredRun, history: History, ended: int | None, is_finished: bool
    ) -> _MirroredRun | None:
        """Keep a resumed trial's run, or delete it if it holds values that are no longer true."""
        logged = run.losses
        if logged is None:
            points = self._client.get_metric_history(run.id, values.LOSS)
            logged = tuple(value for _, value in sorted({p.step: p.value for p in points}.items()))
        agrees = all(map(math.isclose, logged, (epoch.loss for epoch in history.epochs)))
        too_long = is_finished and len(logged) > len(history.epochs)
        if agrees and not too_long and (run.status != "FINISHED" or run.ended == ended):
            return replace(run, losses=logged)
        self._delete(run.id)
        return None

    def _log(
        self,
        run: _MirroredRun,
        placed: Placed,
        history: History,
        end: Result | Failure | None,
        tags: dict[str, str],
    ) -> tuple[float, ...]:
        """Log what is new, and return the run's losses. An epoch's values stay in one batch."""
        logged = run.losses or ()
        new = history.epochs[len(logged) :]
        batches: list[list[Metric]] = [[]]
        for group in (
            *map(values.curves, new),
            values.scores(end) if isinstance(end, Result) else [],
        ):
            if len(batches[-1]) + len(group) > _BATCH:
                batches.append([])
            batches[-1] += group
        if not run.has_dataset:
            digest = placed.trial.dataset
            self._client.log_inputs(run.id, [values.dataset_input(digest, self._plan.data[digest])])
        params = [] if run.has_params else values.params(placed)
        changed = [RunTag(*tag) for tag in tags.items() if tag not in run.tags.items()]
        for batch in batches:
            self._client.log_batch(run.id, batch, params, changed)
            params, changed = [], []
        return (*logged, *(epoch.loss for epoch in new))

    def _attach_report(self) -> None:
        if not (files := self._store.report(self._sweep)):
            return
        digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:20]
        runs = sorted(
            self._server.runs(self.id, f"tags.`{REPORT}` != ''"), key=lambda r: r.info.run_id
        )
        current = [r for r in runs if (r.data.tags[REPORT], r.info.status) == (digest, "FINISHED")]
        for run in runs:
            if not current or run is not current[0]:
                self._delete(run.info.run_id)
        if not current:
            run = self._client.create_run(
                self.id, tags={"mlflow.runName": "report", REPORT: digest}
            )
            self._server.attach(run, files)
            self._client.set_terminated(run.info.run_id)

    def _delete(self, run: str) -> None:
        self._client.set_terminated(run, "KILLED")
        self._client.delete_run(run)
