"""Where the mirror writes: a tracking server, or the database in the working folder."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, Run

from ordbench.bench.store.paths import MLFLOW_ARTIFACTS, MLFLOW_DATABASE, MLFLOW_LOCKS
from ordbench.bench.tracking.values import TRIAL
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

    def experiment(
        self, sweep: str, store: str = "", is_ours: Callable[[Run], bool] = lambda run: True
    ) -> str:
        """Find or create the experiment of a sweep in the store with the identity `store`.

        If another store has that name on the server, ours gets a longer one. An experiment that
        names no store is ours if it has no trial's run, or one for which `is_ours` holds.
        """
        longer = f"{sweep} ({store[:8]})"
        name = longer if store and self.client.get_experiment_by_name(longer) else sweep
        found = self.client.get_experiment_by_name(name)
        if found and store and not self._claim(found, store, is_ours):
            name, found = longer, None
        if found is None:
            # One made directly on the database would keep this machine's paths for ever.
            artifacts = None if self.url else _PROXIED + _hashed(sweep)
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return self.client.create_experiment(name, artifacts, tags | {STORE: store})
        if found.lifecycle_stage == "deleted":  # Its name cannot be used again.
            self.client.restore_experiment(found.experiment_id)
        return found.experiment_id

    def _claim(self, found: Experiment, store: str, is_ours: Callable[[Run], bool]) -> bool:
        if owner := found.tags.get(STORE):
            return owner == store
        runs = list(self.runs(found.experiment_id, f"tags.`{TRIAL}` != ''"))
        if runs and not any(map(is_ours, runs)):
            return False
        if found.lifecycle_stage != "deleted":
            self.client.set_experiment_tag(found.experiment_id, STORE, store)
        return True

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
            folder = Path(
                MLFLOW_ARTIFACTS, run.info.artifact_uri.removeprefix(_PROXIED).lstrip("/")
            )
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
    """Create the database under a lock, since that is slow and fails if processes race."""
    with _lock(f"/{MLFLOW_DATABASE}"):
        if not Path(MLFLOW_DATABASE).exists():
            with replacing(Path(MLFLOW_DATABASE)) as scratch:
                MlflowClient(f"sqlite:///{scratch}").search_experiments()
    return f"sqlite:///{MLFLOW_DATABASE}"


def _hashed(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:20]


def _lock(name: str) -> FileLock:
    return FileLock(Path(MLFLOW_LOCKS, _hashed(name)))
