"""Saving a trial between epochs, so that it resumes exactly as if it had never stopped."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor

from ordbench.bench.model import Model
from ordbench.bench.model.weights import metadata, snapshot
from ordbench.bench.store import Epoch, History, Store, paths
from ordbench.bench.training.options import CHECKPOINT_SECONDS
from ordbench.bench.trial import TrainSettings
from ordbench.files import Record, parse_record

Tensors = dict[str, Tensor]
MOST_TIME = 0.1
"""The fraction of a trial's time that its checkpoints may take."""


class Resumable(Protocol):
    """An optimiser, or an average of the weights."""

    def state(self) -> Tensors: ...
    def load(self, state: Tensors) -> None: ...


class Position(BaseModel, frozen=True):
    """How far training has come."""

    stage: int = 0
    number: int = 0
    """The number of the latest epoch, which goes on through the stages."""
    epochs: int = 0
    """How many epochs of this stage are done."""
    kept: int = 0
    """The number of this stage's best epoch."""
    best: float | None = None
    """That epoch's validation score as a `Scorer.sort_key`, if it is defined."""

    def after(self, score: float) -> "Position":
        """Return the position after one more epoch, with this `Scorer.sort_key` on validation."""
        position = self.model_copy(update={"number": self.number + 1, "epochs": self.epochs + 1})
        if self.best is not None and score <= self.best:
            return position
        best = score if math.isfinite(score) else None
        return position.model_copy(update={"kept": position.number, "best": best})

    def is_over(self, settings: TrainSettings) -> bool:
        out_of_patience = self.epochs > 0 and self.number - self.kept == settings.patience
        return out_of_patience or self.epochs == settings.epochs


class Saved(Record):
    position: Position
    history: History
    seconds: float
    threads: int


class Checkpoints:
    """Saves and restores one trial's checkpoint, with its history, thread count and time so far."""

    def __init__(
        self, store: Store, trial: str, threads: int, interval: float = CHECKPOINT_SECONDS
    ) -> None:
        self._store, self._trial, self._interval = store, trial, interval
        self._name = paths.in_trial(trial, paths.CHECKPOINT)
        start = Saved(
            position=Position(), history=History(started=time.time()), seconds=0, threads=threads
        )
        self.start, self._tensors = self._load() or (start, {})
        self.history = self.start.history
        self._began = self._saved = self._last_epoch = time.monotonic()
        self._spent = self._last_cost = 0.0

    @property
    def seconds(self) -> float:
        """The trial's time so far, without the time that it lay idle or the work that it lost."""
        return self.start.seconds + time.monotonic() - self._began

    def record(self, epoch: Epoch) -> None:
        """Add an epoch to the trial's history, and store that."""
        self.history = History(started=self.history.started, epochs=(*self.history.epochs, epoch))
        self._store.save(self._trial, self.history)

    def restore(self, model: Model, optimisers: Sequence[Resumable]) -> Tensors:
        """Load the checkpoint, if there is one, and return the weights of its best epoch."""
        tensors, self._tensors = self._tensors, {}
        if tensors:
            model.load_state_dict(_under("model", tensors))
            for index, optimiser in enumerate(optimisers):
                optimiser.load(_under(f"stepper{index}", tensors))
            torch.set_rng_state(tensors["rng.cpu"])  # The next stage's `prepare` draws from it.
            if "rng.cuda" in tensors and torch.cuda.is_initialized():
                torch.cuda.set_rng_state(tensors["rng.cuda"])
        return _under("best", tensors)

    def save_if_due(
        self, position: Position, model: Model, optimisers: Sequence[Resumable], best: Tensors
    ) -> None:
        """Save now if another epoch would put more than the interval at risk, and time allows."""
        now = time.monotonic()
        at_risk = (now - self._saved) + (now - self._last_epoch)
        if self._interval == 0 or (at_risk >= self._interval and self._can_afford(now)):
            groups = {"model": snapshot(model), "best": best, "rng": _random_states()}
            groups |= {f"stepper{index}": s.state() for index, s in enumerate(optimisers)}
            tensors = {f"{g}.{k}": t for g, group in groups.items() for k, t in group.items()}
            state = {"position": position, "history": self.history, "seconds": self.seconds}
            saved = self.start.model_copy(update=state)
            content = safetensors.torch.save(tensors, {"ordbench": saved.model_dump_json()})
            self._store.files.write(self._name, content)
            self._saved = time.monotonic()
            self._last_cost = self._saved - now
            self._spent += self._last_cost
        self._last_epoch = time.monotonic()

    def _can_afford(self, now: float) -> bool:
        """Say whether one more write, as slow as the last, keeps within `MOST_TIME`."""
        return self._spent + self._last_cost <= MOST_TIME * (now - self._began + self._last_cost)

    def discard(self) -> None:
        self._store.files.remove(self._name)

    def _load(self) -> tuple[Saved, Tensors] | None:
        """Read the checkpoint. If it is damaged, the trial starts afresh, which costs only time."""
        if content := self._store.files.read(self._name):
            with suppress(ValueError, KeyError, safetensors.SafetensorError):
                text = metadata(content)["ordbench"]
                saved = parse_record(Saved, text.encode(), self._name, "")
                return saved, safetensors.torch.load(content)
        return None


def _under(group: str, tensors: Tensors) -> Tensors:
    prefix = f"{group}."
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def _random_states() -> Tensors:
    cuda = {"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {}
    return {"cpu": torch.get_rng_state(), **cuda}
