"""Checks, on a cluster's node, whether that node could train a sweep's trials."""

import os
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from ordbench.bench.resources.gpus import Gpus, has_gpu_hardware, probe
from ordbench.bench.running.preflight import BackboneCheck, try_backbone
from ordbench.bench.running.worker import WorkerConfig
from ordbench.bench.store import Store, paths
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, StepError, describe_error
from ordbench.remote import locate
from ordbench.versions import differences


@dataclass(frozen=True)
class NodeReport:
    problems: Sequence[str]
    warnings: Sequence[str] = ()
    devices: Sequence[str] = ()
    """What its trials will train on."""


def check_node(config: WorkerConfig, driver: str, checks: Sequence[BackboneCheck]) -> NodeReport:
    if found := differences(config.versions):
        return NodeReport([f"{found}. Install the same versions on every node."])
    steps: dict[str, Callable[[], None]] = {}
    steps["use the store"] = partial(_check_store, config.store, driver)
    for digest in dict.fromkeys(check.trial.dataset for check in checks):
        steps[f"read {config.data[digest]}"] = partial(_check_data, config.data[digest], digest)
    steps["build the models"] = partial(_check_models, config.store, checks)
    problems = []
    warnings = []
    devices: Sequence[str] = ["cpu"]
    if config.resources.gpus and has_gpu_hardware():
        gpus = _probe_all_gpus()
        devices = gpus.names
        if gpus.problem:
            problems.append(gpus.problem)
    elif config.resources.gpus:
        warnings.append("Ray was told of a GPU that is not there, so trials train on the CPU.")

    for action, step in steps.items():
        try:
            step()
        except (InputError, StepError) as error:
            problems.append(f"cannot {action}: {error}")
        except OSError as error:
            problems.append(f"cannot {action} ({describe_error(error)}).")
    return NodeReport(problems, warnings, devices)


def _check_store(location: str, driver: str) -> None:
    """Check that this is the driver's store, and not a folder of the same name on this node."""
    files = Store(location).files
    if not files.exists(paths.heartbeat(driver)):
        raise InputError(
            f"it does not see the driver's files in {location}. "
            "Give --store a folder that all nodes share, or an s3:// URL."
        )
    scratch = paths.heartbeat(f".{uuid.uuid4().hex}")
    files.write(scratch, b"")
    files.remove(scratch)


def _check_data(location: str, digest: str) -> None:
    try:
        dataset = Dataset.open(locate(location))
    except InputError:
        if "://" in location:
            raise
        raise InputError(
            "it is missing or incomplete there. Put the data set in a shared folder or on S3."
        ) from None
    if dataset.manifest.digest != digest:
        raise InputError("it holds another data set than the driver sees. Copy it again.")
    dataset.read(dataset.manifest.shards[-1])


def _check_models(location: str, checks: Sequence[BackboneCheck]) -> None:
    """Build the models that need more than the package: a download, or a plug-in's imports."""
    for check in checks:
        if check.trial.plugins or check.trial.options["backbone"].get("pretrained"):
            try_backbone(check, Store(location))


def _probe_all_gpus() -> Gpus:
    variables = dict(os.environ)
    if not variables.get("CUDA_VISIBLE_DEVICES"):  # Ray hides them from a task that holds none.
        variables.pop("CUDA_VISIBLE_DEVICES", None)
    return probe(variables)
