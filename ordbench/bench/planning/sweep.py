"""The shape of a sweep file. The settings inside its layers are checked once they are merged."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator

from ordbench.bench.planning.yaml_file import Document, Place
from ordbench.bench.store import Store
from ordbench.bench.store.plan import Origin
from ordbench.errors import shown, unknown
from ordbench.files import short_digest, user_path
from ordbench.reports.settings import MetricName, ReportSettings
from ordbench.scoring.decoders import SharedName
from ordbench.settings import Settings
from ordbench.versions import source_digest

S = TypeVar("S", bound=Settings)


def _checked_name(name: str) -> str:
    if not name or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise ValueError(f"a name needs some text and no control characters (got {shown(name)})")
    return name


class Select(Settings):
    metric: MetricName = "qwk"
    decoder: Literal["own", SharedName] = "auto"
    reseed: bool = True


class SearchSettings(Settings):
    trials: int = Field(ge=1, le=10_000)
    """The budget of each task, method and fold."""
    wave: int = Field(4, ge=1, le=1000)
    """How many trials are proposed at once."""
    prune: bool = False
    defaults: bool = True
    """Whether to search the default space of the head and its loss, beside the file's `space`."""


class Layer(Settings):
    """What the top level, a task and a method may each set."""

    data: dict[str, Any] = Field(default_factory=dict)
    backbone: dict[str, Any] = Field(default_factory=dict)
    head: dict[str, Any] = Field(default_factory=dict)
    feature_method: dict[str, Any] = Field(default_factory=dict)
    train: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any] = Field(default_factory=dict)
    space: dict[str, Any] = Field(default_factory=dict)


class TaskLayer(Layer):
    """A task's layer. Only a task may choose folds, as methods are compared fold by fold."""

    folds: tuple[NonNegativeInt, ...] | None = None
    """By default all that the data set has."""

    @field_validator("seeds", "folds", mode="before", check_fields=False)
    @classmethod
    def _require_a_list(cls, numbers: Any) -> Any:
        if not isinstance(numbers, list | tuple) or not numbers:
            raise ValueError(f"expected a list such as [0, 1, 2, 3, 4], not {shown(numbers)}")
        return numbers

    @field_validator("seeds", "folds", check_fields=False)
    @classmethod
    def _refuse_repeats(cls, numbers: tuple[int, ...], info: ValidationInfo) -> tuple[int, ...]:
        if len(set(numbers)) < len(numbers):
            noun = str(info.field_name).removesuffix("s")
            raise ValueError(f"a repeated {noun} would count one run twice. List each once")
        return numbers


class TopLevel(TaskLayer):
    name: str
    seeds: tuple[NonNegativeInt, ...] = (0, 1, 2, 3, 4)
    select: Select = Select()
    search: SearchSettings | None = None
    report: ReportSettings = ReportSettings()
    tasks: dict[str, Any]
    methods: dict[str, Any]

    @field_validator("name")
    @classmethod
    def _require_a_folder_name(cls, name: str) -> str:
        if not re.fullmatch(r"[^./\\][^/\\]*", _checked_name(name)):
            raise ValueError(f"{name!r} cannot name a folder. Leave out slashes and a leading dot")
        if len(name.encode()) > 200:
            raise ValueError("is too long for a folder's name")
        return name

    @field_validator("tasks", "methods")
    @classmethod
    def _require_named_entries(cls, layers: dict[str, Any]) -> dict[str, Any]:
        if not layers:
            raise ValueError("needs at least one entry")
        return {_checked_name(name): layer for name, layer in layers.items()}


@dataclass(frozen=True)
class Sweep:
    document: Document
    top: TopLevel
    tasks: dict[str, TaskLayer]
    methods: dict[str, Layer]
    baseline: str

    @property
    def origin(self) -> Origin:
        """Identify the sweep by its values, and by the folder that its paths start at."""
        folder = os.path.normpath(self.document.path.absolute().parent)
        return Origin(
            content=short_digest(json.dumps(self.document.content)),
            folder=short_digest(json.dumps(folder)),
            code=source_digest(),
        )

    @classmethod
    def read(cls, source: str | Path | Mapping[str, Any]) -> Self:
        """Read a sweep file, or a dict with the same keys."""
        return cls.parse(Document.of(source))

    @classmethod
    def parse(cls, document: Document) -> Self:
        def parse(kind: type[S], values: Any, place: Place) -> S:
            with document.errors_at(place):
                return kind.parse(values)

        content = document.content
        if isinstance(content, dict):
            content = {"name": document.path.stem} | content
        top = parse(TopLevel, content, ())
        tasks = {n: parse(TaskLayer, v or {}, ("tasks", n)) for n, v in top.tasks.items()}
        methods = {n: parse(Layer, v or {}, ("methods", n)) for n, v in top.methods.items()}
        baseline = top.report.baseline or next(iter(methods))
        for key, name in (("baseline", baseline), ("focus", top.report.focus)):
            if name is not None and name not in methods:
                raise document.error(("report", key), unknown("method", name, methods))
        return cls(document, top, tasks, methods, baseline)


def sweep_name(sweep: str | Path | Mapping[str, Any], store: Store) -> str:
    """Return the name of a sweep that is given by its name, its file or a dict."""
    return str(sweep) if is_a_name(sweep, store) else Sweep.read(sweep).top.name


def is_a_name(sweep: str | Path | Mapping[str, Any], store: Store) -> bool:
    """Say whether a sweep is given by its name in the store, and not as a file or a dict."""
    if isinstance(sweep, Mapping) or (path := user_path(sweep)).is_file():
        return False
    return str(sweep) in store.sweeps() or not (path.suffix or path.parent.name)
