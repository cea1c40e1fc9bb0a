"""One sweep as an experiment, with runs for its methods, its trials and its report.

Every step can be repeated, so after an error the caller starts again with a new Experiment.
"""

import math
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Self

from mlflow.entities import Metric, Run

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
    has_dataset: bool
    losses: tuple[float, ...] | None
    """Each epoch's loss, or None if they have to be fetched."""

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(
            id=run.info.run_id,
            status=run.info.status,
            ended=run.info.end_time,
            tags=run.data.tags,
            has_params=bool(run.data.params),
            has_dataset=bool(run.inputs and run.inputs.dataset_inputs),
            losses=None if values.LOSS in run.data.metrics else (),
        )

    def is_closed_as(self, status: str, ended: int | None) -> bool:
        return status != "RUNNING" and status == self.status and ended in (None, self.ended)


class Experiment:
    def __init__(self, server: Server, store: Store, sweep: str) -> None:
        self._server = server
        self._client = server.client
        self._store = store
        self._sweep = sweep
        # A store's own database needs no identity, and must still be its own after a move.
        store_id = store.identity() if server.url else ""
        self.id = server.experiment(sweep, store_id, self._is_from_store)
        self._rows = MethodRows(server, store, self.id)
        self._headline_trials: set[str] = set()
        self._runs: dict[str, _MirroredRun] = {}
        self._has_created_runs = False
        self._read_plan()

    def follow(self, trial: str) -> None:
        """Mirror a trial that has just made progress or ended."""
        if trial not in self._placed:  # A search has gone on.
            self._read_plan()
        if trial not in self._placed:
            return
        if not self._rows.parents:
            self._rows.update(self._plan, None)
        if trial not in self._runs:
            self._find_runs(f"tags.`{values.TRIAL}` = '{trial}'")
        self._sync(self._placed[trial], running=True)

    def complete(self, running: Container[str]) -> None:
        """Mirror the whole sweep. An unfinished trial that no driver is running was cut off."""
        self._read_plan()
        overview = overview_of(self._plan, self._store)
        self._headline_trials = {trial for row in overview.rows for trial in row.trials}
        self._has_created_runs = True
        while self._has_created_runs:  # A mirror on another machine may have made the same ones.
            self._has_created_runs = self._rows.update(self._plan, overview)
            self._runs = {}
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
            if len(entry.candidates) > 1
            for candidate in entry.candidates
            for trial in candidate.trials
        }

    def _is_from_store(self, run: Run) -> bool:
        """Recognise a run by its start time, since another store may have the same trial."""
        trial = run.data.tags[values.TRIAL]
        history = self._store.load(trial, History) if trial.isalnum() else None
        return history is not None and values.milliseconds(history.started) == run.info.start_time

    def _tags(self, placed: Placed, state: str, reason: str) -> dict[str, str]:
        trial = placed.trial
        if not trial.final:
            role = "search"
        elif trial.id in self._in_a_grid and trial.id not in self._headline_trials:
            role = "grid"
        else:
            role = "headline"
        tags = values.tags(placed, state, reason, role)
        if parent := self._rows.parents.get((placed.task, placed.method)):
            tags[PARENT] = parent
        return tags

    def _find_runs(self, condition: str = "") -> None:
        """Look up the existing runs. If a trial has several, every mirror keeps the same one."""
        by_trial: dict[str, list[_MirroredRun]] = {}
        for run in self._server.runs(self.id, condition):
            if trial := run.data.tags.get(values.TRIAL):
                by_trial.setdefault(trial, []).append(_MirroredRun.of(run))
        for trial, runs in by_trial.items():
            self._runs[trial], *others = sorted(runs, key=lambda run: run.id)
            for other in others:
                self._delete(other.id)

    def _sync(self, placed: Placed, running: bool) -> None:
        """Make a trial's run agree with the store."""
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
        if run and run.is_closed_as(status, ended) and tags.items() <= run.tags.items():
            return

        history = self._store.load(trial, History)
        if history is None and end is not None:  # It crashed before it could write one.
            history = History(started=end.finished)
        if history is None:
            return
        if run is not None:
            run = self._keep_or_delete(run, history, ended, is_finished=status == "FINISHED")
        if run is None:
            started = values.milliseconds(history.started)
            run = _MirroredRun.of(self._client.create_run(self.id, started, tags))
            self._has_created_runs = True
        losses = self._log(run, placed, history, end, tags)
        if status != "RUNNING":
            self._client.set_terminated(run.id, status, ended)
        elif run.status != status:
            self._client.update_run(run.id, status)
        self._runs[trial] = _MirroredRun(
            run.id,
            status,
            ended,
            tags,
            has_params=True,
            has_dataset=True,
            losses=None if end else losses,
        )

    def _keep_or_delete(
        self, run: _MirroredRun, history: History, ended: int | None, is_finished: bool
    ) -> _MirroredRun | None:
        """Keep a resumed trial's run, or delete it if it holds values that are no longer true."""
        logged = run.losses
        if logged is None:
            points = self._client.get_metric_history(run.id, values.LOSS)
            by_step = {point.step: point.value for point in points}
            logged = tuple(by_step[step] for step in sorted(by_step))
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
        """Log what is new, and return the run's losses."""
        logged = run.losses or ()
        new = history.epochs[len(logged) :]
        groups = [values.curves(epoch) for epoch in new]
        if isinstance(end, Result):
            groups.append(values.scores(end))
        if not run.has_dataset:
            digest = placed.trial.dataset
            self._client.log_inputs(run.id, [values.dataset_input(digest, self._plan.data[digest])])
        params = [] if run.has_params else values.params(placed)
        first, *others = _batches(groups)
        self._client.log_batch(run.id, first, params, values.changed_tags(tags, run.tags))
        for batch in others:
            self._client.log_batch(run.id, batch)
        return (*logged, *(epoch.loss for epoch in new))

    def _attach_report(self) -> None:
        if not (files := self._store.report(self._sweep)):
            return
        digest = values.short_hash(b"".join(files.values()))
        is_attached = False
        for run in self._server.runs_with_tag(self.id, REPORT):
            is_current = run.data.tags[REPORT] == digest and run.info.status == "FINISHED"
            if is_current and not is_attached:
                is_attached = True
            else:
                self._delete(run.info.run_id)
        if not is_attached:
            tags = {"mlflow.runName": "report", REPORT: digest}
            run = self._client.create_run(self.id, tags=tags)
            self._server.attach(run, files)
            self._client.set_terminated(run.info.run_id)

    def _delete(self, run: str) -> None:
        self._client.set_terminated(run, "KILLED")
        self._client.delete_run(run)


def _batches(groups: list[list[Metric]]) -> list[list[Metric]]:
    """Pack metrics into at least one batch. A group stays whole, so no epoch is half logged."""
    batches: list[list[Metric]] = [[]]
    for group in groups:
        if len(batches[-1]) + len(group) > _BATCH:
            batches.append([])
        batches[-1] += group
    return batches
