"""Starting and ending the processes that use MLflow: the mirror, and the server behind `ui`."""

import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, suppress
from types import TracebackType
from typing import Any, Self
from urllib.parse import urlencode

from ordbench.bench.loopback import NO_TELEMETRY
from ordbench.bench.store import Store
from ordbench.errors import InputError, StepError

DATABASE = "mlflow.db"
HOST = "127.0.0.1"
_GRACE_SECONDS = 10
_UNUSED_FEATURES = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Most of the server's memory and start-up.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}


class _Child:
    """A Python module run in the database's folder, with its output kept for an error message."""

    def __init__(self, store: Store, *arguments: str, **options: Any) -> None:
        store.local_folder.mkdir(parents=True, exist_ok=True)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  Closed by `end`.
        # The user's own MLflow settings are meant for another server.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", *arguments],
            cwd=store.local_folder,
            env=inherited | NO_TELEMETRY | _UNUSED_FEATURES,
            stdout=self._log,
            stderr=self._log,
            **options,
        )

    def end(self) -> str:
        """End the process, and return the last error that it printed."""
        self.process.terminate()
        try:
            self.process.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        with self._log:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").splitlines()
        errors = [line for line in lines if "Error" in line or "Exception" in line] or lines
        return errors[-1].strip() if errors else f"exit status {self.process.returncode}"


class MirrorProcess:
    """Keeps MLflow up to date on one sweep while the block runs, or on all of them once."""

    def __init__(self, store: Store, sweep: str | None = None) -> None:
        self._database = store.local_folder / DATABASE
        arguments = (store.location,) if sweep is None else (store.location, sweep)
        # In its own session it outlives Ctrl-C, just long enough to mark the runs that were cut.
        self._child = _Child(
            store,
            "ordbench.bench.mirror",
            *arguments,
            stdin=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._child.process.stdin is not None
        self._pipe = self._child.process.stdin
        os.set_blocking(self._pipe.fileno(), False)
        self.problem: str | None = None

    def changed(self, trial: str) -> None:
        """Never waits or fails: a notice that is lost is made up for at the end."""
        with suppress(OSError):
            self._pipe.write(f"{trial}\n".encode())

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._pipe.close()
        try:
            with suppress(subprocess.TimeoutExpired):
                self._child.process.wait(_GRACE_SECONDS if kind else None)
        finally:
            last_error = self._child.end()
        if self._child.process.returncode:
            self.problem = (
                f"MLflow is not up to date ({last_error}). The results are safe. If "
                f"{self._database} is damaged, delete it: `ordbench ui` rebuilds it."
            )


def serve(store: Store, port: int, on_ready: Callable[[dict[str, str]], None]) -> None:
    """Bring MLflow up to date and serve it until interrupted. It has no login, hence loopback.

    `on_ready` gets each sweep's address.
    """
    if not store.sweeps():
        raise InputError(f"the store {store.location} holds no sweep. Run one, or check --store.")
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {reason}. Try another --port.") from None
    with MirrorProcess(store) as mirror:
        pass
    if mirror.problem:
        raise StepError(mirror.problem)

    server = _Child(
        store,
        *("mlflow", "server", "--backend-store-uri", f"sqlite:///{DATABASE}"),
        *("--host", HOST, "--port", str(port), "--workers", "1"),
        stdin=subprocess.DEVNULL,
    )
    try:
        while server.process.poll() is None and not _listening(port):
            time.sleep(0.2)
        if server.process.poll() is None:
            on_ready({sweep: _runs_page(port, sweep) for sweep in store.sweeps()})
        server.process.wait()
    finally:
        last_error = server.end()
    raise StepError(f"the MLflow server stopped ({last_error}).")


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def _runs_page(port: int, sweep: str) -> str:
    """MLflow's front page leads to its tools for language models, where no run is shown."""
    query = urlencode({"experiment_name": sweep})
    with closing(http.client.HTTPConnection(HOST, port)) as connection:
        connection.request("GET", f"/api/2.0/mlflow/experiments/get-by-name?{query}")
        found = json.load(connection.getresponse()).get("experiment")
    page = f"/{found['experiment_id']}/runs" if found else ""
    return f"http://{HOST}:{port}/#/experiments{page}?workflowType=machine_learning"
