"""Says where trials run and which resources each holds. None of this is part of a trial's id."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ordbench.bench.training.options import CHECKPOINT_SECONDS, LOADER_WORKERS, GpuMode
from ordbench.data.workers import usable_cores
from ordbench.errors import InputError, count

MOST_CPUS_BY_DEFAULT = 4
Resources = Mapping[str, float]


@dataclass(frozen=True)
class TrialResources:
    cpus: int
    gpus: float

    def __str__(self) -> str:
        return f"{self.cpus} CPU and {self.gpus:g} GPU"

    def slots(self, node: Resources) -> int:
        """Count the trials that a node can hold at once. A trial never spans two GPUs."""
        by_cpu = int(node.get("CPU", 0) // self.cpus)
        if not self.gpus:
            return by_cpu
        return min(by_cpu, int(node.get("GPU", 0)) * self._per_gpu)

    def idle_gpus(self, gpus: int, trials: int) -> int:
        """Count the GPUs of one node that stay unused while it holds that many trials."""
        return gpus - math.ceil(trials / self._per_gpu) if self.gpus else gpus

    @property
    def _per_gpu(self) -> int:
        return int(1 / self.gpus + 1e-9)


@dataclass(frozen=True)
class RunOptions:
    """The flags of `run` and `submit`. `ordbench.run` documents each."""

    address: str | None = None
    cpus_per_trial: int | None = None
    gpus_per_trial: float | None = None
    loader_workers: int = LOADER_WORKERS
    checkpoint_seconds: float = CHECKPOINT_SECONDS
    wait_for_nodes: float | None = None
    gpu_mode: GpuMode = "plain"
    mlflow: str | None = None
    python: str = "python"
    cores: int | None = None
    in_process: bool = False

    def __post_init__(self) -> None:
        if self.address and (self.in_process or self.cores):
            flag = "--in-process" if self.in_process else "--cores"
            raise InputError(f"{flag} is for a run on this machine. Leave it or --address out.")
        gpus = self.gpus_per_trial or 0
        if not (gpus == 0 or 0.001 <= gpus <= 1):
            raise InputError(
                "--gpus-per-trial is a fraction of one GPU, from 0 to 1 in steps of 0.001."
            )

    @property
    def usable_cores(self) -> int:
        return min(self.cores or usable_cores(), usable_cores())

    def per_trial(self, nodes: Sequence[Resources]) -> TrialResources:
        """Decide what each trial holds on these nodes, whether or not one has room for it."""
        with_gpus = [node for node in nodes if node.get("GPU") and node.get("CPU")]
        gpus = float(bool(with_gpus)) if self.gpus_per_trial is None else self.gpus_per_trial
        fair_share = min((node["CPU"] / node["GPU"] * gpus for node in with_gpus), default=1)
        cpus = self.cpus_per_trial or max(1, min(int(fair_share), MOST_CPUS_BY_DEFAULT))
        return TrialResources(cpus, gpus)


def device_words(devices: Collection[str]) -> str:
    return " or ".join("the CPU" if name == "cpu" else name for name in sorted(set(devices)))


def idle_warning(idle: int, where: str, held: TrialResources, in_process: bool = False) -> str:
    if not held.gpus:
        why = "trials hold no GPU. Give --gpus-per-trial 1"
    elif in_process:
        why = "--in-process trains trials one by one"
    else:
        why = f"the cores run out first, at {held} per trial. Lower --cpus-per-trial"
    verb = "stands" if idle == 1 else "stand"
    return f"Warning: {count(idle, 'GPU')} {verb} idle on {where}, since {why}."


def no_node_fits(
    needed: TrialResources, nodes: Sequence[Resources], on_cluster: bool
) -> InputError:
    """Explain that no node can hold a trial. Ray itself would wait for ever."""
    sizes = sorted({(node.get("CPU", 0), node.get("GPU", 0)) for node in nodes})
    offered = "; ".join(f"{cpu:g} CPU and {gpu:g} GPU" for cpu, gpu in sizes)
    otherwise = "give --wait-for-nodes if larger nodes are yet to join"
    return InputError(
        f"a trial needs {needed}, but the nodes have {offered}. Lower --cpus-per-trial or "
        f"--gpus-per-trial, or {otherwise if on_cluster else 'raise any --cores'}."
    )
