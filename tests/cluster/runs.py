"""A small sweep that runs in the background on one of the test hosts."""

import shlex

from ordbench.bench.store import Store
from tests.support import wait_for, write_sweep

# These runs are about nodes. They go without MLflow, and do not wait long for a dead autoscaler.
ORDBENCH = """
import sys
sys.modules["mlflow"] = None
from ordbench.bench.cluster import watch
from ordbench.cli import main
watch.LOOK_SECONDS = 1
watch.RESTART_SECONDS = 3
main()
"""


class Run:
    """`ordbench run` on a host, in the background. All hosts share the store's folder."""

    def __init__(self, host, folder, command):
        self.store, self._host = Store(folder / "store"), host
        line = f"{shlex.join(map(str, command))} > output 2>&1; echo $? > status"
        for name in ("output", "status"):
            (host.disk / name).write_text("")
        host.start(["bash", "-c", line])

    @classmethod
    def of(cls, host, sweep, *flags):
        where = ["--store", sweep.parent / "store", "--address", "auto"]
        return cls(host, sweep.parent, ["python", "-c", ORDBENCH, "run", sweep, *where, *flags])

    @property
    def output(self):
        return (self._host.disk / "output").read_text()

    @property
    def status(self):
        return (self._host.disk / "status").read_text().strip()

    def until(self, condition):
        def met():
            has_ended = self.status
            value = condition()
            assert value or not has_ended, self.output
            return value

        return wait_for(met, 300)


def small_sweep(folder, dataset, head="softmax", seeds=(0, 1)):
    return write_sweep(
        folder, dataset.folder, seeds=list(seeds), methods={"m": {"head": {"name": head}}}
    )
