"""From a sweep file to a plan of trials: YAML, grids, search spaces and Optuna."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ordbench.bench.store import Plan


def plan_sweep(path: str | Path | Mapping[str, Any]) -> Plan:
    """Plan a sweep without looking at any result, so a search has only its first two waves.

    Args:
        path: A sweep file, or a dict with the same keys.
    """
    from ordbench.bench.planning.planner import Planner  # It imports torch.

    return Planner.read(path).plan
