"""Saving a trial between epochs, so that it resumes exactly as if it had never stopped."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

import torch
from pydantic import BaseModel

from ordbench.bench.model import Model
from ordbench.bench.model.tensors import Tensors, from_safetensors, snapshot, to_safetensors, under
from ordbench.bench.store import Epoch, History, Store, paths
from ordbench.bench.training.options import CHECKPOINT_SECONDS
from ordbench.bench.trial import TrainSettings
from ordbench.files import Record, parse_record
from ordbench.heads import Stage

MAX_TIME_SHARE = 0.1
"""The fraction of a trial's time that its checkpoints may take."""
HISTORY_SECONDS = 1.0
"""The least time between two writes of the history, as a write outlasts the quickest epochs."""


class Resumable(Protocol):
    """Anything with a state that a checkpoint holds, such as an optimiser."""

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
    """The number of the epoch that this stage keeps so far."""
    best: float | None = None
    """This stage's best validation score as a `Scorer.sort_key`, if it is defined."""

    def after(self, score: float, stage: Stage) -> "Position":
        """Return the position after one more epoch, with this `Scorer.sort_key` on validation."""
        position = self.model_copy(update={"number": self.number + 1, "epochs": self.epochs + 1})
        if self.best is None or score > self.best:
            best = score if math.isfinite(score) else None
            return position.model_copy(update={"kept": position.number, "best": best})
        # A stand-in's score may stand still while the features go on improving.
        wins_the_tie = score == self.best and stage.stand_in is not None
        if wins_the_tie or stage.keep == "last":
            return position.model_copy(update={"kept": position.number})
        return position

    def is_over(self, settings: TrainSettings) -> bool:
        """Say whether the stage has used up its epochs or its patience."""
        out_of_patience = self.epochs > 0 and self.number - self.kept == settings.patience
        return out_of_patience or self.epochs == settings.epochs

    def is_pruned(self, prune_below: Sequence[float | None]) -> bool:
        """Say whether the best score so far is below the latest epoch's threshold."""
        if not 0 < self.epochs <= len(prune_below):
            return False
        threshold = prune_below[self.epochs - 1]
        return threshold is not None and (self.best is None or self.best < threshold)


class Header(Record):
    """All of a checkpoint that is not a tensor."""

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
        self.start, self._tensors = self._load() or (_at_the_start(threads), {})
        self.history = self.start.history
        self._began_at = self._saved_at = self._last_epoch_at = time.monotonic()
        self._history_saved_at = self._began_at
        self._seconds_saving = self._last_save_seconds = 0.0

    @property
    def seconds(self) -> float:
        """The trial's time so far, without the time that it lay idle or the work that it lost."""
        return self.start.seconds + time.monotonic() - self._began_at

    def require_layers_of(self, model: Model) -> None:
        """Start afresh if a library has renamed the backbone's layers since the checkpoint.

        It numbers the optimiser's tensors, which may then be in another order.
        """
        stored = under("model.backbone.", self._tensors).keys()
        if self._tensors and stored != model.backbone.state_dict().keys():
            self.start, self._tensors = _at_the_start(self.start.threads), {}
            self.history = self.start.history

    def record(self, epoch: Epoch) -> None:
        """Add an epoch to the trial's history, and store that if it is due."""
        self.history = History(started=self.history.started, epochs=(*self.history.epochs, epoch))
        if time.monotonic() - self._history_saved_at >= min(HISTORY_SECONDS, self._interval):
            self.save_history()

    def save_history(self) -> None:
        self._store.save(self._trial, self.history)
        self._history_saved_at = time.monotonic()

    def restore(self, model: Model, resumables: Sequence[Resumable]) -> Tensors:
        """Load the checkpoint, if there is one, and return the weights of its best epoch."""
        tensors, self._tensors = self._tensors, {}
        if tensors:
            model.load_state_dict(under("model.", tensors))
            for index, resumable in enumerate(resumables):
                resumable.load(under(f"stepper{index}.", tensors))
            torch.set_rng_state(tensors["rng.cpu"])  # The next stage's `prepare` draws from it.
            if "rng.cuda" in tensors and torch.cuda.is_initialized():
                torch.cuda.set_rng_state(tensors["rng.cuda"])
        return under("best.", tensors)

    def save_if_due(
        self, position: Position, model: Model, resumables: Sequence[Resumable], best: Tensors
    ) -> None:
        """Save now if another epoch would put more than the interval at risk, and time allows."""
        now = time.monotonic()
        at_risk = (now - self._saved_at) + (now - self._last_epoch_at)
        if self._interval == 0 or (at_risk >= self._interval and self._can_afford(now)):
            groups = {"model": snapshot(model), "best": best, "rng": _random_states()}
            for index, resumable in enumerate(resumables):
                groups[f"stepper{index}"] = resumable.state()
            self._save(position, groups)
            self._saved_at = time.monotonic()
            self._last_save_seconds = self._saved_at - now
            self._seconds_saving += self._last_save_seconds
        self._last_epoch_at = time.monotonic()

    def discard(self) -> None:
        """Delete the checkpoint, which a finished trial no longer needs."""
        self._store.files.remove(self._name)

    def _can_afford(self, now: float) -> bool:
        """Say whether one more write, as slow as the last, keeps within `MAX_TIME_SHARE`."""
        total = now - self._began_at + self._last_save_seconds
        return self._seconds_saving + self._last_save_seconds <= MAX_TIME_SHARE * total

    def _save(self, position: Position, groups: dict[str, Tensors]) -> None:
        tensors = {f"{group}.{name}": t for group in groups for name, t in groups[group].items()}
        progress = {"position": position, "history": self.history, "seconds": self.seconds}
        header = self.start.model_copy(update=progress)
        self._store.files.write(self._name, to_safetensors(tensors, header.model_dump_json()))

    def _load(self) -> tuple[Header, Tensors] | None:
        """Read the checkpoint. If it is damaged, the trial starts afresh, which costs only time."""
        if content := self._store.files.read(self._name):
            with suppress(ValueError):
                tensors, header = from_safetensors(content)
                return parse_record(Header, header.encode(), self._name, ""), tensors
        return None


def _at_the_start(threads: int) -> Header:
    history = History(started=time.time())
    return Header(position=Position(), history=history, seconds=0, threads=threads)


def _random_states() -> Tensors:
    cuda = {"cuda": torch.cuda.get_rng_state()} if torch.cuda.is_initialized() else {}
    return {"cpu": torch.get_rng_state(), **cuda}
