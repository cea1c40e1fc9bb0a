"""Says where trials run and which resources each holds. None of this is part of a trial's id."""

import math
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from annotated_types import Ge, Interval

from ordbench.arguments import Options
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
class RunOptions(Options):
    """The options of `run` and `submit`, of which `plan` and `evaluate` take some."""

    in_process: Annotated[
        bool, "Run one trial after another in this process, without Ray, as debuggers need."
    ] = False
    cores: Annotated[
        int | None, Ge(1), "Use at most this many of this machine's cores. By default all."
    ] = None
    address: Annotated[
        str | None,
        "On a node of a cluster, host:port or auto. `run` also takes the dashboard's URL.",
    ] = None
    cpus_per_trial: Annotated[
        int | None,
        Ge(1),
        "A trial's cores. By default those of the last run, else 1 (4 with a GPU).",
    ] = None
    gpus_per_trial: Annotated[
        float | None, "The fraction of a GPU that a trial holds. By default 1 if there is one."
    ] = None
    loader_workers: Annotated[
        int, Interval(ge=0, le=256), "The threads with which a streaming trial reads its shards."
    ] = LOADER_WORKERS
    mlflow: Annotated[
        str | None,
        "An MLflow server's URL. By default ORDBENCH_MLFLOW, or a database in the store.",
    ] = None
    checkpoint_seconds: Annotated[
        float, Ge(0), "The time between checkpoints, if they are quick. 0 is every epoch."
    ] = CHECKPOINT_SECONDS
    wait_for_nodes: Annotated[
        float | None, Ge(0), "The minutes to wait for a first worker node that can hold a trial."
    ] = None
    gpu_mode: Annotated[
        GpuMode, "auto takes the fastest mode that agrees with plain. All are untested on a GPU."
    ] = "plain"
    python: Annotated[str, "For a job, the interpreter that runs Ray on the cluster's head."] = (
        "python"
    )

    def __post_init__(self) -> None:
        if self.address and (self.in_process or self.cores):
            flag = "--in-process" if self.in_process else "--cores"
            raise InputError(f"{flag} is for a run on this machine. Leave it or --address out.")
        gpus = self.gpus_per_trial or 0
        if not (gpus == 0 or 0.001 <= gpus <= 1):
            raise InputError(
                "--gpus-per-trial is a fraction of one GPU, from 0 to 1 in steps of 0.001."
            )

    def with_mlflow_url(self) -> Self:
        return replace(self, mlflow=mlflow_url(self.mlflow))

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


def mlflow_url(given: str | None) -> str | None:
    """Return the URL of the MLflow server that --mlflow or else ORDBENCH_MLFLOW names, if any."""
    from ordbench.remote import server_url

    url = os.environ.get("ORDBENCH_MLFLOW") if given is None else given
    return server_url(url, "--mlflow") if url else None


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
