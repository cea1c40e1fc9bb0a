"""What a trial leaves in the store, beside its settings, weights and predictions."""

from typing import Literal

from pydantic import BaseModel, Field

from ordbench.files import Record
from ordbench.scoring.decoders import Decoder

Scores = dict[str, float | None]


class Epoch(BaseModel, frozen=True):
    number: int
    """Counts from 1, and goes on through the stages."""
    loss: float
    val: Scores
    """It is empty in a stage that predicts nothing."""
    time: float
    lr: float | None = None
    """`train.lr` as scheduled for the epoch's last step."""
    stage: int = 0
    terms: Scores = Field(default_factory=dict)
    """The means of the terms that the head, its loss and any feature method have logged."""


class History(Record):
    started: float
    epochs: tuple[Epoch, ...] = ()


class Bootstrap(Record):
    """A user's metric in each bootstrap draw of the test groups, so that a test needs no code."""

    metric: str
    values: tuple[float | None, ...]


class CudaSwitches(BaseModel, frozen=True):
    """torch's switches that change a GPU's numbers. A result that lacks them had these values."""

    tf32_convolutions: bool = True
    tf32_matmul: bool = False
    cudnn_benchmark: bool = False
    cudnn_deterministic: bool = False


class Result(Record):
    """How a trial ended. It is written last, so a trial is finished exactly if it has one."""

    state: Literal["done", "diverged", "pruned"]
    reason: str = ""
    epoch: int | None = None
    """The epoch whose weights were kept."""
    val: Scores = Field(default_factory=dict)
    test: Scores = Field(default_factory=dict)
    collapsed: bool = False
    learned: dict[str, float | list[float]] = Field(default_factory=dict)
    """What the head chose to show, such as its thresholds."""
    decoder: Decoder = Decoder()
    """The rule of `select.decoder`, as fitted on validation for the epoch that was kept."""
    finished: float
    seconds: float
    phases: dict[str, float] = Field(default_factory=dict)
    """The last attempt's seconds, by what they were spent on."""
    peak_megabytes: int | None = None
    """The most memory held in the last attempt's training: a GPU's tensors, or else the process."""
    resumed_after: int | None = None
    """The epoch after which the last attempt resumed from a checkpoint."""
    parameters: int
    threads: int
    device: str
    cuda_switches: CudaSwitches = CudaSwitches()
    gpu_mode: str | None = None
    """The `--gpu-mode` that the last attempt trained in. It is never `auto`."""
    notes: tuple[str, ...] = ()
    """Why the trial did not train in a faster mode."""
    versions: dict[str, str]

    def summary(self, metric: str) -> str:
        if self.state == "diverged":
            return f"diverged ({self.reason})"
        score = "n/a" if (value := self.val[metric]) is None else f"{value:z.3f}"
        return f"val {metric} {score}" + (", pruned" if self.state == "pruned" else "")


class Failure(Record):
    """Why the last attempt crashed. The next run tries again."""

    reason: str
    traceback: str
    finished: float
    out_of_memory: bool = False

    def summary(self, metric: str) -> str:
        return f"failed ({self.reason})"
