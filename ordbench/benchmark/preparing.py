"""Turns the owners' files of a task into a data set, with a record of what it was made from."""

import shlex
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from ordbench.bench.running.progress import Observer
from ordbench.benchmark import USUAL_SIDE, fingerprints
from ordbench.benchmark.fingerprints import Identity, files_digest, labels_digest
from ordbench.benchmark.task import Task
from ordbench.benchmark.tasks import TASKS
from ordbench.data.building.destination import check_destination
from ordbench.data.importers.sources import archives
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.manifest import Dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError
from ordbench.files import Record, make_cache_folder, parse_record, write_atomically
from ordbench.reports.wording import listed


class Preparation(Record):
    """The file that stands beside a prepared task's folder."""

    identity: Identity
    digest: str
    """The data set's digest, which tells whether the folder is still the one described."""


@dataclass(frozen=True)
class Prepared:
    """A task as it lies on this machine."""

    task: Task
    dataset: Dataset
    identity: Identity

    @property
    def is_published(self) -> bool:
        """Whether its files, labels, groups and splits are the published ones."""
        published = fingerprints.published(self.task.name)
        return published is not None and self.identity.fingerprint == published.fingerprint

    def summary(self) -> str:
        if (published := fingerprints.published(self.task.name)) is None:
            verdict = "there are no published files to compare these with"
        elif difference := self.identity.difference_from(published):
            verdict = f"these are not the published files, as {difference}"
        else:
            verdict = "these are the published files and splits"
        return f"{self.task.name}: {verdict}. The fingerprint is {self.identity.fingerprint}."


def open_prepared(names: Sequence[str], data: Path, side: int) -> dict[str, Prepared]:
    """Open tasks that `benchmark prepare` has put into the folder `data`."""
    found = {name: _existing(TASKS[name], data, side) for name in names}
    if missing := [name for name, prepared in found.items() if prepared is None]:
        size = [] if side == USUAL_SIDE else ["--size", str(side)]
        command = shlex.join(
            ["ordbench", "benchmark", "prepare", *missing, "--data", str(data), *size]
        )
        raise InputError(
            f"{data} lacks {listed(missing)}. Run `{command}`, or name the tasks that you have "
            "with --task."
        )
    return {name: prepared for name, prepared in found.items() if prepared}


def _folder(task: Task, data: Path, side: int) -> Path:
    has_usual_size = side == USUAL_SIDE or task.keeps_size
    return data / (task.name if has_usual_size else f"{task.name}_{side}")


def _existing(task: Task, data: Path, side: int) -> Prepared | None:
    """Open what an earlier call has prepared, if it is still whole and of this version."""
    folder = _folder(task, data, side)
    if not (path := folder.with_suffix(".json")).exists():
        return None
    remedy = "Move it, or name another folder with --data."
    record = parse_record(Preparation, path.read_bytes(), path, remedy)
    try:
        dataset = Dataset.open(folder)
    except InputError:  # --overwrite imports it again.
        return None
    is_current = record.identity.version == task.version
    is_described = dataset.manifest.digest == record.digest
    return Prepared(task, dataset, record.identity) if is_current and is_described else None


@dataclass(frozen=True)
class Preparer:
    """Prepares one task in the folder `data`, with images of `side` pixels."""

    task: Task
    data: Path
    side: int
    options: ImportOptions
    observer: Observer

    @property
    def folder(self) -> Path:
        return _folder(self.task, self.data, self.side)

    def require_a_source(self, given: Path | None) -> None:
        """Refuse a task whose files the user has to fetch, before another task's download."""
        if given is None and self.task.download is None and self._would_import():
            raise InputError(
                f"{self.task.name} cannot be downloaded without you. Fetch {self.task.by_hand}. "
                "Then give the file or its folder with --from."
            )

    def prepare(self, given: Path | None) -> Prepared:
        """Import the `given` files, or else download them. The same files are imported once."""
        # This also refuses a record that is someone else's file.
        existing = _existing(self.task, self.data, self.side)
        if self.options.overwrite:
            existing = None
        if existing and given is None:
            return existing
        if existing is None:
            check_destination(self.folder, self.options.overwrite)
        with self._listed(self._find(given) if given else self._download()) as items:
            files = files_digest(items)
            if existing is None:
                return self._import(items, files)
        if (existing.identity.labels, existing.identity.files) != (labels_digest(items), files):
            raise InputError(
                f"{self.folder} was prepared from other files. Give --overwrite to replace it, or "
                "name another folder with --data."
            )
        return existing

    def _would_import(self) -> bool:
        return self.options.overwrite or _existing(self.task, self.data, self.side) is None

    def _find(self, given: Path) -> Path:
        """In a folder of several sets, take the one that has the task's name or its archive's."""
        if not given.exists():
            raise InputError(f"{given} does not exist. Check the path after --from.")
        names = [self.task.name, *([self.task.download.name] if self.task.download else [])]
        return next((given / name for name in names if (given / name).exists()), given)

    def _download(self) -> Path:
        assert self.task.download is not None
        by_hand = f"Or fetch {self.task.by_hand}, and give it with --from."
        return self.task.download.fetch(by_hand, self.observer.note)

    @contextmanager
    def _listed(self, source: Path) -> Iterator[Sequence[Item]]:
        """Yield the task's images, whose files exist while the block runs."""
        layout = self.task.layout
        with tempfile.TemporaryDirectory(prefix="unpacked-", dir=make_cache_folder()) as scratch:
            if is_packed := archives.is_archive(source):
                archives.extract(source, Path(scratch), layout.wants)
            if not (items := layout.items(Path(scratch) if is_packed else source)):
                raise InputError(
                    f"{source} holds nothing of {self.task.name}, such as {self.task.example}. "
                    f"Give {self.task.by_hand}, as it is or unpacked."
                )
            yield items

    def _import(self, items: Sequence[Item], files: str) -> Prepared:
        task = self.task
        published = fingerprints.published(task.name)
        pinned = published.splits_for(items) if published else None
        listing = Listing(
            items,
            origin=f"the owners' layout of {task.name}",
            order=task.ranks,
            protocol=replace(task.protocol, pinned=pinned),
            note=f"The images are from {task.credit}. Licence: {task.licence}.",
        )
        options = replace(self.options, size=None if task.keeps_size else self.side, fit="stretch")
        with self.observer.counting(f"Importing {task.name}", len(items)) as advance:
            dataset = import_dataset(listing, self.folder, options, advance)
        identity = Identity.of(task.version, items, files, dataset)
        record = Preparation(identity=identity, digest=dataset.manifest.digest)
        write_atomically(self.folder.with_suffix(".json"), record.to_bytes())
        self.observer.imported(dataset)
        return Prepared(task, dataset, identity)
