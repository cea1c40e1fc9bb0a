"""A cluster's live nodes, and checking each from the inside."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ordbench.bench.cluster.node_check import NodeReport, check_node
from ordbench.bench.resources.run_options import Resources, TrialResources
from ordbench.bench.running.preflight import BackboneCheck
from ordbench.bench.running.worker import WorkerConfig
from ordbench.errors import InputError, some

CHECK_SECONDS = 900
Note = Callable[[str], None]


def live_nodes() -> list[dict[str, Any]]:
    return [node for node in ray.nodes() if node["Alive"]]


def live_resources() -> list[Resources]:
    return [node["Resources"] for node in live_nodes()]


def slots(resources: TrialResources) -> int:
    """Count the trials that the live nodes can hold at once."""
    return sum(map(resources.slots, live_resources()))


def check_nodes(
    config: WorkerConfig, driver: str, backbone_checks: Sequence[BackboneCheck], note: Note
) -> set[str]:
    """Return the nodes' devices, or raise InputError with each problem and the nodes with it."""
    task = ray.remote(num_cpus=0, max_retries=0)(check_node)
    nodes = [node for node in live_nodes() if config.resources.slots(node["Resources"])]
    calls = [
        task.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        ).remote(config, driver, backbone_checks)
        for node in nodes
    ]
    problems: dict[str, list[str]] = defaultdict(list)
    warnings: dict[str, list[str]] = defaultdict(list)
    devices: set[str] = set()
    for node, call in zip(nodes, calls, strict=True):
        report = _report(node["NodeID"], call)
        devices.update(report.devices)
        for text in report.problems:
            problems[text].append(node["NodeManagerAddress"])
        for text in report.warnings:
            warnings[text].append(node["NodeManagerAddress"])
    for text, addresses in warnings.items():
        note(f"Warning for {some(addresses)}: {text}")
    if problems:
        lines = (f"  {some(addresses)}: {text}" for text, addresses in problems.items())
        raise InputError("\n".join(("not every node can train this sweep:", *lines)))
    return devices


def is_alive(node: str) -> bool:
    return any(node == other["NodeID"] for other in live_nodes())


def _report(node: str, call: Any) -> NodeReport:
    try:
        return ray.get(call, timeout=CHECK_SECONDS)
    except ray.exceptions.GetTimeoutError:
        return NodeReport([f"did not finish its check in {CHECK_SECONDS} s."])
    except ray.exceptions.RayError as error:
        reason = str(error).strip().splitlines()[-1]
        problem = f"cannot run ordbench ({reason}). Install ordbench's dependencies there."
        return NodeReport([problem] if is_alive(node) else [])
