"""How a trial uses its machine. None of this is part of its id."""

from dataclasses import dataclass
from typing import Literal

CHECKPOINT_SECONDS = 30.0
LOADER_WORKERS = 2

GpuMode = Literal["plain", "resident", "graphs", "auto"]


@dataclass(frozen=True)
class TrainerOptions:
    """The flags of a run that reach its trainers."""

    device: str = "cpu"
    threads: int = 1
    """It changes the order of sums, so a result records it and a resumed trial keeps its own."""
    loader_workers: int = LOADER_WORKERS
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    gpu_mode: GpuMode = "plain"
    shares_features: bool = False
    """Whether a frozen backbone's features pass through the store to other nodes."""
