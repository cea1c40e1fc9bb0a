"""A Ray for one run, started by a process of its own so that the driver can plan meanwhile."""

import os
import site
import subprocess
import sys
from contextlib import ExitStack
from typing import Self

from ordbench.errors import StepError
from ordbench.loopback import local_ray_variables, scratch_folder


class LocalRay:
    """A Ray that starts only when asked to, and ends with the `with` block or with this process."""

    def __init__(self, cores: int | None = None) -> None:
        self._cores = [str(cores)] if cores else []
        self._cleanup = ExitStack()
        self._head: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._head = None
        self._cleanup.close()

    def start(self) -> subprocess.Popen[str]:
        """Start Ray unless it is running, and return without waiting for it."""
        if self._head is not None:
            return self._head
        folder = self._cleanup.enter_context(scratch_folder())
        self._log = self._cleanup.enter_context((folder / "log").open("w+", errors="replace"))
        # Ray's dashboard process asks cloud metadata servers, even with statistics and the
        # dashboard off, unless its home folder holds this file. Trials get the real one back.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        variables = local_ray_variables() | {
            "HOME": str(folder),
            "PYTHONUSERBASE": site.getuserbase(),
            "HF_HUB_OFFLINE": "1",  # The driver fetches the weights.
            "RAY_enable_worker_prestart": "0",  # Tune's actors cannot use those.
            "RAY_prestart_worker_first_driver": "0",
        }
        head = subprocess.Popen(
            [sys.executable, "-P", "-m", "ordbench.bench.cluster.head", str(folder), *self._cores],
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            start_new_session=True,  # Ctrl-C is the driver's to handle.
        )
        self._head = self._cleanup.enter_context(head)  # Leaving closes its input, and waits.
        return head

    def address(self) -> str:
        """Wait until Ray is up, and return its address. Call this only once."""
        for line in self.start().stdout or ():
            if line.startswith("address "):
                return line.split()[1]
        self._log.seek(0)
        reason = (self._log.read().strip() or "it gave no reason").splitlines()[-1]
        raise StepError(f"Ray did not start ({reason}). Finished trials are kept; run again.")
