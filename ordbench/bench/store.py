"""The result store, whose files are the truth. docs/formats.md has the layout."""

import hashlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import fsspec
from fsspec.implementations.local import LocalFileSystem

from ordbench.bench.plan import Plan
from ordbench.bench.records import Failure, History, Result
from ordbench.bench.trial import Trial
from ordbench.errors import InputError, unknown
from ordbench.files import Record, cache_folder, parse_record, user_path, write_atomically
from ordbench.plugins import Plugin, Sources
from ordbench.reports.predictions import Predictions

R = TypeVar("R", bound=Record)
_TRIAL_FILES: dict[type[Record], str] = {
    Trial: "settings.json",
    History: "history.json",
    Result: "result.json",
    Failure: "failure.json",
}
_RETRAIN = "Delete that trial's folder, and run the sweep to train it again."


class Store:
    """A folder or an fsspec URL. Nothing is created before the first write."""

    def __init__(self, location: str | Path) -> None:
        if "://" in str(location):
            try:
                self._fs, self._root = fsspec.url_to_fs(location)
            except (ImportError, ValueError) as error:
                raise InputError(f"cannot open the store {location}: {error}") from None
        else:  # fsspec would read `::` in a folder's name as a chain of URLs.
            self._fs, self._root = (
                LocalFileSystem(),
                user_path(location).resolve().as_posix(),
            )
        self._local = isinstance(self._fs, LocalFileSystem)
        self.location: str = self._root if self._local else str(location).rstrip("/")
        if self._fs.isfile(self._root):
            raise InputError(f"the store {location} is a file. Give a folder to --store.")

    @property
    def local_folder(self) -> Path:
        """Where MLflow's database lies. For a remote store that is the cache, as SQLite needs."""
        if self._local:
            return Path(self._root)
        return cache_folder() / "mlflow" / hashlib.sha256(self.location.encode()).hexdigest()[:20]

    def sweeps(self) -> list[str]:
        folder = f"{self._root}/sweeps"
        paths = self._fs.ls(folder, detail=False) if self._fs.isdir(folder) else []
        return sorted(p.rpartition("/")[2] for p in paths if self._fs.exists(f"{p}/plan.json"))

    def plan(self, sweep: str) -> Plan:
        plan = self._record(Plan, f"sweeps/{sweep}/plan.json", "Run the sweep to write it again.")
        if plan is not None:
            return plan
        if sweeps := self.sweeps():
            raise InputError(f"in the store {self.location}: {unknown('sweep', sweep, sweeps)}")
        raise InputError(f"the store {self.location} holds no sweep. Run one, or check --store.")

    def save_plan(self, plan: Plan) -> None:
        """With its plug-ins' source, for other nodes and as a record of what ran."""
        for plugin in {p for placed in plan.placed() for p in placed.trial.plugins.values()}:
            self._write(f"plugins/{plugin.digest}.json", plugin.sources().to_bytes())
        self._write(f"sweeps/{plan.name}/plan.json", plan.to_bytes())

    def plugin_here(self, plugin: Plugin) -> Plugin:
        """The plug-in as it was planned, even on a node that lacks it, or after an edit."""
        name = f"plugins/{plugin.digest}.json"
        copy = self._record(Sources, name, "Run the sweep to write it again.")
        return plugin if copy is None else plugin.on_this_node(copy)

    def save_report(self, sweep: str, files: Mapping[str, str | bytes]) -> str:
        """Returns the report's folder."""
        for name, content in files.items():
            encoded = content.encode() if isinstance(content, str) else content
            self._write(f"sweeps/{sweep}/report/{name}", encoded)
        return f"{self.location}/sweeps/{sweep}/report"

    def load(self, trial: str, kind: type[R]) -> R | None:
        return self._record(kind, f"trials/{trial}/{_TRIAL_FILES[kind]}", _RETRAIN)

    def load_all(self, trials: Iterable[str], kind: type[R]) -> dict[str, R]:
        """For those of the trials that have such a record."""
        return {trial: record for trial in trials if (record := self.load(trial, kind))}

    def save(self, trial: str, record: Record) -> None:
        self._write(f"trials/{trial}/{_TRIAL_FILES[type(record)]}", record.to_bytes())

    def forget(self, trial: str, kind: type[Record]) -> None:
        with suppress(FileNotFoundError):
            self._fs.rm_file(f"{self._root}/trials/{trial}/{_TRIAL_FILES[kind]}")

    def predictions(self, trial: str, split: str) -> Predictions:
        name = f"trials/{trial}/{split}.parquet"
        content = self._read(name)
        try:
            return Predictions.from_parquet(content or b"")
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self.location}/{name} is missing or damaged. {_RETRAIN}") from None

    def save_predictions(self, trial: str, split: str, predictions: Predictions) -> None:
        self._write(f"trials/{trial}/{split}.parquet", predictions.to_parquet())

    def save_weights(self, trial: str, safetensors: bytes) -> None:
        self._write(f"trials/{trial}/weights.safetensors", safetensors)

    def _record(self, kind: type[R], name: str, remedy: str) -> R | None:
        content = self._read(name)
        if content is None:
            return None
        return parse_record(kind, content, f"{self.location}/{name}", remedy)

    def _read(self, name: str) -> bytes | None:
        try:
            return self._fs.cat_file(f"{self._root}/{name}")
        except FileNotFoundError:
            return None

    def _write(self, name: str, content: bytes) -> None:
        if self._local:
            write_atomically(Path(self._root, name), content)
        else:  # An object appears whole or not at all.
            self._fs.pipe_file(f"{self._root}/{name}", content)
