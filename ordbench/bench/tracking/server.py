"""Where the mirror writes: a tracking server, or the database in the working folder."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run

from ordbench.bench.store.paths import MLFLOW_ARTIFACTS, MLFLOW_DATABASE, MLFLOW_LOCKS
from ordbench.bench.tracking.values import TRIAL, short_hash
from ordbench.files import replacing, write_atomically

STORE = "ordbench.store"
_PROXIED = "mlflow-artifacts:/"


class Server:
    def __init__(self, url: str | None) -> None:
        self.url = url
        self.client = MlflowClient(url or _database())

    def lock(self, sweep: str) -> FileLock:
        """Keep two mirrors on this machine from creating the same run twice."""
        return _lock(f"{self.url} {sweep}")

    def experiment(self, sweep: str, store_id: str, is_from_store: Callable[[Run], bool]) -> str:
        """Find or create the experiment of a store's sweep, and return its id.

        If another store has the sweep's name on the server, this one gets a longer name. An empty
        `store_id` means that no other store writes here.
        """
        longer = f"{sweep} ({store_id[:8]})"
        name = longer if store_id and self.client.get_experiment_by_name(longer) else sweep
        found = self.client.get_experiment_by_name(name)
        if found and store_id and not self._claim(found, store_id, is_from_store):
            name = longer
            found = None
        if found is None:
            # One made directly on the database would keep this machine's paths for ever.
            artifacts = None if self.url else _PROXIED + short_hash(sweep.encode())
            tags = {"mlflow.experimentKind": "custom_model_development", STORE: store_id}
            return self.client.create_experiment(name, artifacts, tags)
        if found.lifecycle_stage == "deleted":  # Its name cannot be used again.
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _claim(
        self, found: Experiment, store_id: str, is_from_store: Callable[[Run], bool]
    ) -> bool:
        """Say whether an experiment is the store's. One without an owner is judged by its runs."""
        if owner := found.tags.get(STORE):
            return owner == store_id
        runs = self.runs_with_tag(found.experiment_id, TRIAL)
        if runs and not any(map(is_from_store, runs)):
            return False
        if found.lifecycle_stage != "deleted":
            self.client.set_experiment_tag(found.experiment_id, STORE, store_id)
        return True

    def runs_with_tag(self, experiment: str, tag: str) -> list[Run]:
        """List the runs that have a tag, by id, so that every mirror keeps the same duplicate."""
        return sorted(self.runs(experiment, f"tags.`{tag}` != ''"), key=lambda run: run.info.run_id)

    def runs(self, experiment: str, condition: str = "") -> Iterator[Run]:
        token = None
        while True:
            page = self.client.search_runs(
                [experiment], condition, max_results=200, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def attach(self, run: Run, files: Mapping[str, bytes]) -> None:
        if self.url is None:  # Where `mlflow server` will look.
            relative = run.info.artifact_uri.removeprefix(_PROXIED).lstrip("/")
            folder = Path(MLFLOW_ARTIFACTS, relative)
            shutil.rmtree(folder, ignore_errors=True)
            _write(folder, files)
            return
        with tempfile.TemporaryDirectory() as scratch:
            _write(Path(scratch), files)
            self.client.log_artifacts(run.info.run_id, scratch)


def _write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, content in files.items():
        write_atomically(folder / name, content)


def _database() -> str:
    """Return the database's URI. Creating it needs a lock, since that fails if processes race."""
    with _lock(f"/{MLFLOW_DATABASE}"):
        if not Path(MLFLOW_DATABASE).exists():
            with replacing(Path(MLFLOW_DATABASE)) as scratch:
                MlflowClient(f"sqlite:///{scratch}").search_experiments()
    return f"sqlite:///{MLFLOW_DATABASE}"


def _lock(name: str) -> FileLock:
    return FileLock(Path(MLFLOW_LOCKS, short_hash(name.encode())))
