"""Watching a cluster for what Ray keeps quiet: a dead autoscaler, refused launches, idle GPUs."""

import math
import re
import time
from contextlib import suppress
from pathlib import Path

import psutil
import yaml

from ordbench.bench.cluster.nodes import Note, live_nodes
from ordbench.bench.resources.run_options import Resources, TrialResources, idle_warning
from ordbench.files import user_path

LOOK_SECONDS = 5
RESTART_SECONDS = 20
"""How long the autoscaler may be missing before it counts as dead."""
# Only the reason's first sentence, as AWS may end it with a code that differs each time.
_FAILED_LAUNCH = re.compile(r"-- Failed to launch \d+ nodes of type (\S+): (.+?)(?:\. |\.?\n)")


class ClusterWatch:
    """Looks for a cluster's problems, and tells `note` of each once."""

    def __init__(self, note: Note) -> None:
        self.node_types = _node_types()
        """The nodes that the autoscaler may add. Only the head of a `ray up` cluster knows them."""
        self._note = note
        self._told: set[str] = set()
        self._last_look = -math.inf
        self._seen_alive = time.monotonic()
        self.log = Path(live_nodes()[0]["RayletSocketName"]).parents[1] / "logs" / "monitor.log"
        """The autoscaler's log. Only there does Ray say why a cloud has refused a node."""
        self._read_up_to = len(_content(self.log))

    def look(self, held: TrialResources | None = None) -> None:
        """Look for problems every few seconds. `held` is what a trial holds, once that is known."""
        if time.monotonic() - self._last_look < LOOK_SECONDS:
            return
        self._last_look = time.monotonic()
        warnings = _idle_gpus(held) if held else []
        if death := self.autoscaler_death():
            warnings.append(f"Warning: {death}")
        warnings += self._failed_launches()
        for text in warnings:
            if text not in self._told:
                self._told.add(text)
                self._note(text)

    def autoscaler_death(self) -> str:
        """Describe the autoscaler's death, or return empty text. `ray start` does not notice it."""
        # Only `ray start` makes this file. KubeRay's autoscaler runs in a container of its own.
        errors_file = self.log.with_suffix(".err")
        if not (self.node_types or errors_file.exists()) or _autoscaler_runs():
            self._seen_alive = time.monotonic()
        if time.monotonic() - self._seen_alive < RESTART_SECONDS:
            return ""
        logged = _content(self.log) + _content(errors_file)
        errors = re.findall(r"(?m)^[\w.]+(?:Error|Exception): .*", logged.decode(errors="replace"))
        reason = errors[-1] if errors else "it logged no error"
        return (
            f"Ray's autoscaler is not running ({reason}), so no worker starts and no idle one "
            f"stops. See {self.log.with_suffix('.*')} on the head, then start the head again."
        )

    def _failed_launches(self) -> list[str]:
        """Quote the refusals, such as a quota's, that were logged since the last look."""
        news = _content(self.log, self._read_up_to)
        self._read_up_to += len(news)
        found = _FAILED_LAUNCH.findall(news.decode(errors="replace"))
        return [
            f"Warning: the autoscaler cannot start a {kind} node ({why}). It goes on trying."
            for kind, why in found
        ]


def _content(file: Path, start: int = 0) -> bytes:
    with suppress(OSError), file.open("rb") as opened:
        opened.seek(start)
        return opened.read()
    return b""


def _autoscaler_runs() -> bool:
    commands = (process.info["cmdline"] or () for process in psutil.process_iter(["cmdline"]))
    return any(re.search(r"autoscaler/\w+/monitor\.py", " ".join(words)) for words in commands)


def _idle_gpus(held: TrialResources) -> list[str]:
    warnings = []
    for node in live_nodes():
        offered = node["Resources"]
        if idle := held.idle_gpus(int(offered.get("GPU", 0)), held.slots(offered)):
            warnings.append(idle_warning(idle, node["NodeManagerAddress"], held))
    return warnings


def _node_types() -> list[Resources]:
    """List the nodes that the autoscaler may add, from a file that `ray up` leaves behind."""
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        config = yaml.safe_load(user_path("~/ray_bootstrap_config.yaml").read_text())
        kinds = config["available_node_types"]
        workers = (kind for name, kind in kinds.items() if name != config["head_node_type"])
        return [kind["resources"] for kind in workers if kind.get("max_workers", 1)]
    return []
