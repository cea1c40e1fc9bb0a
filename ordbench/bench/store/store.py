"""Reads and writes the result store, whose files are the truth. `paths.py` has the layout."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ordbench.bench.store import paths
from ordbench.bench.store.filesystem import Storage
from ordbench.bench.store.outputs import REPORT_RECORD, replace_output
from ordbench.bench.store.plan import Plan
from ordbench.bench.store.records import Bootstrap, Failure, History, Result
from ordbench.bench.trial import Trial
from ordbench.data.workers import map_in_order
from ordbench.errors import InputError, unknown
from ordbench.files import (
    Record,
    cache_folder,
    file_digest,
    parse_record,
    short_digest,
    write_atomically,
)
from ordbench.plugins import Plugin, Sources
from ordbench.scoring.predictions import Predictions

R = TypeVar("R", bound=Record)
PATIENCE_SECONDS = 300
_TRIAL_FILES: dict[type[Record], str] = {
    Trial: "settings.json",
    History: "history.json",
    Result: "result.json",
    Failure: "failure.json",
    Bootstrap: "bootstrap.json",
}
_RETRAIN = "Delete that trial's folder, and run the sweep to train it again."
_REWRITE = "Run the sweep to write it again."


class Store:
    """Reads and writes the results in a folder or at an fsspec URL.

    Args:
        location: The folder or URL. Nothing is created there before the first write.
    """

    def __init__(self, location: str | Path) -> None:
        self.files = Storage(location)
        self.location = self.files.location

    def waiting_out_outages(self, on_wait: Callable[[str], None] = lambda reason: None) -> "Store":
        """Return the same store, but one that waits out an outage, as a running sweep needs."""
        store = Store(self.location)
        store.files = Storage(self.location, PATIENCE_SECONDS, on_wait)
        return store

    @property
    def local_folder(self) -> Path:
        """The folder of MLflow's database. SQLite needs a disk, so for a URL it is in the cache."""
        return self.files.folder or cache_folder() / "mlflow" / short_digest(self.location)

    def identity(self) -> str:
        """Name this store among those that share an MLflow server. A copy gets another name."""
        self.files.create(paths.IDENTITY, uuid.uuid4().hex.encode())
        return short_digest((self.files.read(paths.IDENTITY) or b"") + self.location.encode())

    def sweeps(self) -> list[str]:
        return [s for s in self.files.names(paths.SWEEPS) if self.files.exists(paths.plan(s))]

    def plan(self, sweep: str) -> Plan:
        plan = self.record(Plan, paths.plan(sweep), _REWRITE)
        if plan is not None:
            return plan
        if sweeps := self.sweeps():
            raise InputError(f"in the store {self.location}: {unknown('sweep', sweep, sweeps)}")
        raise InputError(f"the store {self.location} holds no sweep. Run one, or check --store.")

    def save_plan(self, plan: Plan) -> None:
        self.files.write(paths.plan(plan.name), plan.to_bytes())

    def save_sources(self, sources: Sources) -> None:
        """Save a plug-in's source, for other nodes and as a record of what ran."""
        self.files.write(paths.plugin(sources.digest), sources.to_bytes())

    def save_initial_weights(self, path: Path, digest: str) -> None:
        """Save the file that a backbone starts from, for other nodes."""
        if not self.is_whole(name := paths.initial_weights(digest, path.suffix), digest):
            self.files.write(name, path.read_bytes())

    def on_this_node(self, trial: Trial) -> Trial:
        """Point a trial at copies of its plug-ins and weights file, if they are gone or edited."""
        plugins = {kind: self.plugin_here(plugin) for kind, plugin in trial.plugins.items()}
        options = trial.options
        if trial.weights_digest:
            path = self._weights_here(Path(options["backbone"]["weights"]), trial.weights_digest)
            options = options | {"backbone": options["backbone"] | {"weights": str(path)}}
        return trial.model_copy(update={"plugins": plugins, "options": options})

    def plugin_here(self, plugin: Plugin) -> Plugin:
        """Point a plug-in at the store's copy of its source, if its files are gone or edited."""
        with suppress(InputError):
            plugin.sources()
            return plugin  # With the originals at hand, a damaged copy is no obstacle.
        copy = self.record(Sources, paths.plugin(plugin.digest), _REWRITE)
        return plugin if copy is None else plugin.on_this_node(copy)

    def is_whole(self, name: str, digest: str) -> bool:
        """Say whether a file exists and has this SHA-256."""
        return hashlib.sha256(self.files.read(name) or b"").hexdigest() == digest

    def _weights_here(self, path: Path, digest: str) -> Path:
        name = paths.initial_weights(digest, path.suffix)
        for known in (path, cache_folder() / name):
            if known.is_file() and file_digest(known) == digest:
                return known
        if (content := self.files.read(name)) is None:
            return path
        write_atomically(cache_folder() / name, content)
        return cache_folder() / name

    def save_report(self, sweep: str, files: Mapping[str, str | bytes], cohort: str = "") -> str:
        """Save the files of a sweep's report, or of that on a cohort, and return their folder."""
        folder = self.files.inside(paths.report(sweep, cohort))
        replace_output(folder, files, REPORT_RECORD)
        return folder.location

    def report(self, sweep: str) -> dict[str, bytes]:
        folder = paths.report(sweep)
        names = (name for name in self.files.sizes(folder) if "/." not in f"/{name}")
        return {name: self.files.read(f"{folder}/{name}") or b"" for name in names}

    def load(self, trial: str, kind: type[R]) -> R | None:
        return self.record(kind, _trial_file(trial, kind), _RETRAIN)

    def load_afresh(self, trial: str, kind: type[R]) -> R | None:
        """Load a record that another machine has just written.

        NFS remembers that a file was missing, and usually forgets it when the folder is listed.
        """
        if record := self.load(trial, kind):
            return record
        self.files.names(paths.in_trial(trial, ""))
        return self.load(trial, kind)

    def load_all(self, trials: Iterable[str], kind: type[R]) -> dict[str, R]:
        """Load that kind of record for each of the trials that has one."""
        threads = 0 if self.files.folder else 16  # A request mostly waits.
        loaded = map_in_order(lambda t: (t, self.load(t, kind)), trials, threads, 2 * threads)
        return {trial: record for trial, record in loaded if record is not None}

    def save(self, trial: str, record: Record) -> None:
        self.files.write(_trial_file(trial, type(record)), record.to_bytes())

    def location_of(self, trial: str, kind: type[Record]) -> str:
        return f"{self.location}/{_trial_file(trial, kind)}"

    def forget(self, trial: str, kind: type[Record]) -> None:
        self.files.remove(_trial_file(trial, kind))

    def predictions(self, trial: str, split: str) -> Predictions:
        name = paths.predictions(trial, split)
        content = self.files.read(name)
        try:
            return Predictions.from_parquet(content or b"", f"{self.location}/{name}")
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.location}/{name} is missing or damaged. {_RETRAIN}") from None

    def save_predictions(self, trial: str, split: str, predictions: Predictions) -> None:
        self.files.write(paths.predictions(trial, split), predictions.to_parquet())

    def save_weights(self, trial: str, safetensors: bytes) -> None:
        self.files.write(paths.in_trial(trial, paths.WEIGHTS), safetensors)

    def save_backbone(self, digest: str, safetensors: bytes) -> None:
        """Save a frozen backbone once. Its trials' weights refer to it by its digest."""
        if not self.files.exists(name := paths.frozen_backbone(digest)):
            self.files.write(name, safetensors)

    def record(self, kind: type[R], name: str, remedy: str) -> R | None:
        content = self.files.read(name)
        if content is None:
            return None
        return parse_record(kind, content, f"{self.location}/{name}", remedy)


def _trial_file(trial: str, kind: type[Record]) -> str:
    return paths.in_trial(trial, _TRIAL_FILES[kind])
