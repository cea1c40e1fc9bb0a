"""Where trials run and what each one holds. None of this is part of a trial's id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ordbench.errors import InputError


@dataclass(frozen=True)
class Machine:
    address: str | None = None
    """A Ray cluster's. Without one, a private Ray is started."""
    cpus_per_trial: int = 1
    """Also a trial's thread count."""
    gpus_per_trial: float | None = None
    """By default one if the cluster has any."""
    loader_workers: int = 2
    """A streaming trial's threads for fetching and decoding."""

    def __post_init__(self) -> None:
        if not 0 <= (self.gpus_per_trial or 0) <= 1:
            raise InputError("--gpus-per-trial is a share of one GPU, from 0 to 1.")

    def gpus_on(self, nodes: Sequence[Mapping[str, float]]) -> float:
        """A trial's GPUs among nodes with these resources. Ray would wait for ever for too many."""
        gpus = self.gpus_per_trial
        if gpus is None:
            gpus = 1.0 if any(node.get("GPU") for node in nodes) else 0.0
        sizes = sorted({(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes})
        if not any(cpu >= self.cpus_per_trial and gpu >= gpus for cpu, gpu in sizes):
            offered = "; ".join(f"{cpu:g} CPU and {gpu:g} GPU" for cpu, gpu in sizes)
            raise InputError(
                f"a trial needs {self.cpus_per_trial} CPU and {gpus:g} GPU, but the nodes have "
                f"{offered}. Lower --cpus-per-trial or --gpus-per-trial."
            )
        return gpus
