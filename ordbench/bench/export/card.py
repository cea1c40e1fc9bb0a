"""What an exported model's folder says about itself."""

import hashlib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field

from ordbench.bench.store.migrations import migrate_model
from ordbench.bench.store.records import Scores
from ordbench.bench.trial import Trial
from ordbench.data.images import Framing
from ordbench.errors import InputError
from ordbench.files import Record, write_atomically
from ordbench.plugins import Sources
from ordbench.scoring.decoders import Decoder

CARD = "model.json"
README = "README.md"
REMEDY = "Copy the model again, or export it again."


class File(BaseModel, frozen=True):
    """A file of tensors in the model's folder."""

    file: str = Field(pattern=r"^\w[\w.-]*$")
    sha256: str

    @classmethod
    def write(cls, path: Path, content: bytes, **fields: Any) -> Self:
        write_atomically(path, content)
        return cls(file=path.name, sha256=hashlib.sha256(content).hexdigest(), **fields)

    def read(self, folder: Path) -> bytes:
        path = folder / self.file
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise InputError(f"{path} is missing or damaged. {REMEDY}")
        return content


class Member(File, frozen=True):
    """One of the runs that were exported, with its file of weights."""

    trial: Trial
    """Its settings, without any path of the machine that trained it."""
    rank_counts: tuple[int, ...] = ()
    """Those of its own fold's training split. If empty, they are the card's."""


class Referral(BaseModel, frozen=True):
    """The rule for the column `refer`."""

    rank: int
    """Images of this rank or higher should be referred."""
    sensitivity: float
    threshold: float
    """The lowest score that is referred. It reached that sensitivity on validation."""


class Card(Record):
    """The content of `model.json`: all that a model needs beside its weights."""

    format: int = 3
    sweep: str
    task: str
    method: str
    ranks: tuple[str, ...]
    rank_counts: tuple[int, ...]
    framing: Framing
    members: tuple[Member, ...] = Field(min_length=1)
    backbone: File | None = None
    """A frozen backbone that several members share. Their own files then lack it."""
    decoder: Decoder
    """Turns the one member's outputs, or the average of several, into ranks."""
    coverage: float
    conformal_threshold: float | None
    """None if validation was too small for that coverage, so that intervals hold every rank."""
    val: Scores
    """With several folds, the mean of each fold's scores on its own validation images."""
    temperature: float | None = None
    """Fitted on validation. Without one, there are no calibrated probabilities."""
    referral: Referral | None = None
    detector: File | None = None
    """Tells unfamiliar images. Without one, their column is empty."""
    plugins: dict[str, Sources] = Field(default_factory=dict)

    @staticmethod
    def migrate(values: dict[str, Any]) -> None:
        migrate_model(values)

    @property
    def folds(self) -> list[int]:
        return sorted({member.trial.fold for member in self.members})

    @property
    def runs(self) -> str:
        """Say which runs the members are."""
        if len(self.folds) > 1:
            return f"an ensemble of {len(self.members)} runs from {len(self.folds)} folds"
        seeds = ", ".join(str(member.trial.seed) for member in self.members)
        return f"{'seeds' if len(self.members) > 1 else 'seed'} {seeds}"

    def summary(self, folder: object) -> str:
        """Tell the user what was exported to `folder`."""
        metric = self.members[0].trial.metric
        score = "n/a" if (value := self.val[metric]) is None else f"{value:z.3f}"
        kind = "mean validation" if len(self.folds) > 1 else "validation"
        text = (
            f"Exported {self.method} on {self.task} to {folder}: "
            f"{self.runs}, with a {kind} {metric} of {score}."
        )
        if self.conformal_threshold is None:
            text += f"\nValidation is too small for {self.coverage:.0%} coverage: "
            text += "intervals hold every rank."
        return f"{text}\nIts test scores and limits: {Path(str(folder), README)}"
