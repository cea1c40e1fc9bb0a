"""What an exported model's folder says about itself."""

from typing import Any

from pydantic import BaseModel, Field

from ordbench.bench.store.migrations import migrate_model
from ordbench.bench.store.records import Scores
from ordbench.bench.trial import Trial
from ordbench.data.images import Framing
from ordbench.files import Record
from ordbench.plugins import Sources
from ordbench.scoring.decoders import Decoder

CARD = "model.json"


class Member(BaseModel, frozen=True):
    """One of the runs that were exported, with its file of weights."""

    trial: Trial
    """Its settings, without any path of the machine that trained it."""
    file: str = Field(pattern=r"^\w[\w.-]*$")
    sha256: str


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
    decoder: Decoder
    """Turns the one member's outputs, or the average of several, into ranks."""
    coverage: float
    conformal_threshold: float | None
    """None if validation was too small for that coverage, so that intervals hold every rank."""
    val: Scores
    temperature: float | None = None
    """Fitted on validation. Without one, there are no calibrated probabilities."""
    plugins: dict[str, Sources] = Field(default_factory=dict)

    @staticmethod
    def migrate(values: dict[str, Any]) -> None:
        migrate_model(values)

    def summary(self, folder: object) -> str:
        """Tell the user what was exported to `folder`."""
        seeds = ", ".join(str(member.trial.seed) for member in self.members)
        metric = self.members[0].trial.metric
        score = "n/a" if (value := self.val[metric]) is None else f"{value:.3f}"
        text = (
            f"Exported {self.method} on {self.task} to {folder}: "
            f"{'seeds' if len(self.members) > 1 else 'seed'} {seeds}, "
            f"with a validation {metric} of {score}."
        )
        if self.conformal_threshold is None:
            text += f"\nValidation is too small for {self.coverage:.0%} coverage: "
            text += "intervals hold every rank."
        return text
