"""A track of the benchmark: one backbone and budget for all methods, from a file in tracks/."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML

from ordbench.errors import InputError, unknown
from ordbench.files import short_digest

FOLDER = Path(__file__).with_name("tracks")
NAMES = ("linear", "neck", "finetune", "full")
BASELINE = "softmax"
Layers = Mapping[str, Mapping[str, Any]]
"""Tasks or methods by name, each as a sweep file writes it."""


@dataclass(frozen=True)
class Track:
    name: str
    description: str
    side: int
    """The side at which its tasks' images are prepared."""
    settings: Mapping[str, Any]
    """The top level of its sweeps."""
    ranked_tasks: Layers
    """The tasks that an entry needs for a place on the leaderboard."""
    extra_tasks: Layers
    """The tasks that run only where they are named."""
    methods: Layers
    """The methods that are to be published."""

    @classmethod
    def read(cls, name: str) -> Self:
        if name not in NAMES:
            raise InputError(f"--track: {unknown('track', name, NAMES)}")
        return cls(name, **YAML(typ="safe", pure=True).load(FOLDER / f"{name}.yaml"))

    @property
    def tasks(self) -> Layers:
        return {**self.ranked_tasks, **self.extra_tasks}

    def digest(self, task: str) -> str:
        """Hash all that the track fixes for a task. Only results with one digest are compared."""
        return short_digest(
            json.dumps([self.side, self.settings, self.tasks[task]], sort_keys=True)
        )
