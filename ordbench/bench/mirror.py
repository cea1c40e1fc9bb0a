"""Copies the store into MLflow. The only module that imports MLflow.

It runs as a process of its own (see `tracking`), in the database's folder, so that MLflow's slow
start, its logging and its failures never reach a sweep, and no path has to pass through a URL.
"""

import hashlib
import queue
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag

from ordbench.bench.plan import Placed, Plan
from ordbench.bench.records import Failure, History, Result, Scores
from ordbench.bench.store import Store
from ordbench.bench.tracking import DATABASE
from ordbench.files import replacing
from ordbench.settings import describe_value

PAUSE_SECONDS = 2.0
_BATCH = 800  # MLflow takes 1,000 values a call, parameters and tags included.


class Mirror:
    """One sweep as an experiment, with one run a trial."""

    def __init__(self, client: MlflowClient, store: Store, plan: Plan) -> None:
        self.client, self.store, self.placed = client, store, plan.by_id()
        experiment = client.get_experiment_by_name(plan.name)
        if experiment is None:
            # By default an experiment would keep this machine's paths for ever.
            artifacts = f"mlflow-artifacts:/{_hashed(plan.name)}"
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self.experiment = client.create_experiment(plan.name, artifacts, kind)
        else:
            self.experiment = experiment.experiment_id
            if experiment.lifecycle_stage == "deleted":  # Its name cannot be used again.
                client.restore_experiment(self.experiment)
        self.runs = {run.data.tags.get("ordbench.trial"): run for run in self._search()}
        self.epochs_logged: dict[str, int] = {}

    def sync(self, trials: Iterable[str], running: bool) -> None:
        """Unless `running`, a trial with no result or failure was cut off."""
        for trial in trials:
            self._sync(self.placed[trial], running)

    def _sync(self, placed: Placed, running: bool) -> None:
        trial = placed.trial.id
        # The end is read first, so that the history is at least as new.
        end = self.store.load(trial, Result) or self.store.load(trial, Failure)
        history = self.store.load(trial, History)
        if history is None and end is not None:  # It crashed before it could write one.
            history = History(started=end.finished)
        if history is None:
            return
        state = "running" if running else "interrupted"
        if end is not None:
            state = end.state if isinstance(end, Result) else "failed"
        tags = {
            "mlflow.runName": placed.title,
            "ordbench.trial": trial,
            "ordbench.task": placed.task,
            "ordbench.method": placed.method,
            "ordbench.state": state,
            **({"ordbench.reason": end.reason} if end and end.reason else {}),
        }
        run = self._run(trial, round(history.started * 1000), tags)
        run_id = run.info.run_id
        status = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED"}.get(state)
        status = status or "FINISHED"
        if not running and run.info.status == status and tags.items() <= run.data.tags.items():
            return

        # MLflow shows a metric's last value, so curves must not share names with final scores.
        metrics = [
            metric
            for epoch in history.epochs[self.epochs_logged.get(run_id, 0) :]
            for prefix, scores in (
                ("epoch/", {"loss": epoch.loss, "lr": epoch.lr}),
                ("epoch/val_", epoch.val),
            )
            for metric in _metrics(prefix, dict(scores), epoch.time, epoch.number)
        ]
        if isinstance(end, Result):
            cost = {"best_epoch": end.epoch, "seconds": end.seconds}
            for prefix, scores in (("val_", end.val), ("test_", end.test), ("", cost)):
                metrics += _metrics(prefix, scores, end.finished, 0)
        for start in range(0, len(metrics), _BATCH):
            self.client.log_batch(run_id, metrics[start : start + _BATCH])
        self.epochs_logged[run_id] = len(history.epochs)
        params = [] if run.data.params else _params(placed)
        self.client.log_batch(run_id, params=params, tags=[RunTag(*tag) for tag in tags.items()])
        if status != "RUNNING":
            self.client.set_terminated(run_id, status, round(end.finished * 1000) if end else None)
        self.runs[trial] = self.client.get_run(run_id)

    def _run(self, trial: str, started: int, tags: dict[str, str]) -> Run:
        """The run of this attempt. An earlier attempt's is deleted, or their curves would mix."""
        run = self.runs.get(trial)
        if run is not None and run.info.start_time == started:
            return run
        if run is not None:
            self.client.delete_run(run.info.run_id)
        return self.client.create_run(self.experiment, started, tags)

    def _search(self) -> Iterator[Run]:
        page = self.client.search_runs([self.experiment])
        yield from page
        while page.token:
            page = self.client.search_runs([self.experiment], page_token=page.token)
            yield from page


def _metrics(prefix: str, scores: Scores, seconds: float, step: int) -> list[Metric]:
    """Timestamps come from the store, as MLflow then keeps a replayed value only once."""
    defined = {name: value for name, value in scores.items() if value is not None}
    return [Metric(prefix + k, v, round(seconds * 1000), step) for k, v in defined.items()]


def _params(placed: Placed) -> list[Param]:
    trial = placed.trial
    values = {
        "seed": trial.seed,
        "fold": trial.fold,
        "data.digest": trial.dataset,
        "data.read": trial.read,
        "data.share": trial.share,
        "select.metric": trial.metric,
        "head.name": trial.head,
        "backbone.name": trial.backbone,
        **{f"{kind}.source_digest": plugin.digest for kind, plugin in trial.plugins.items()},
        **{
            f"{s}.{key}": value
            for s, group in trial.options.items()
            for key, value in group.items()
        },
    }
    return [Param(key, describe_value(value)) for key, value in values.items()]


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:20]


def _lock(name: str) -> FileLock:
    return FileLock(Path(".locks", _hashed(name)))


def _client() -> MlflowClient:
    """Creating the database is slow, and fails if processes race, so it appears only when whole."""
    with _lock(f"/{DATABASE}"):
        if not Path(DATABASE).exists():
            with replacing(Path(DATABASE)) as scratch:
                MlflowClient(f"sqlite:///{scratch}").search_experiments()
    return MlflowClient(f"sqlite:///{DATABASE}")


def follow(store: Store, sweep: str) -> None:
    """Mirror each trial whose id arrives on standard input, and the whole sweep when that ends."""
    changes: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        for line in sys.stdin:
            changes.put(line.strip())

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    with _lock(sweep):
        mirror = Mirror(_client(), store, store.plan(sweep))
        while reader.is_alive():
            started = time.monotonic()
            mirror.sync(dict.fromkeys(changes.get() for _ in range(changes.qsize())), running=True)
            reader.join(max(PAUSE_SECONDS, time.monotonic() - started))
        mirror.sync(mirror.placed, running=False)


def catch_up(store: Store) -> None:
    """Mirror every sweep but those that a running driver's mirror is following."""
    client = _client()
    for sweep in store.sweeps():
        with suppress(Timeout), _lock(sweep).acquire(timeout=0):
            mirror = Mirror(client, store, store.plan(sweep))
            mirror.sync(mirror.placed, running=False)


if __name__ == "__main__":
    match sys.argv[1:]:
        case [location, sweep]:
            follow(Store(location), sweep)
        case [location]:
            catch_up(Store(location))
