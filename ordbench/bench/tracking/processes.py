"""Starting and ending the processes that use MLflow: the mirror, and the server behind `ui`."""

import os
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO, Any, Self

from ordbench.bench.store import Store
from ordbench.bench.store.paths import MLFLOW_DATABASE
from ordbench.errors import InputError, StepError
from ordbench.loopback import NO_TELEMETRY

HOST = "127.0.0.1"
VIEW = "methods"
"""The key of each experiment's saved view, which has one row per task and method."""
LOGIN_REFUSED = "the server refused the login"
_GRACE_SECONDS = 10
_MIRROR = """from ordbench.process import collect_less_often; collect_less_often()
from ordbench.bench.tracking.mirror import main; main()"""
_UNUSED_FEATURES = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # Most of the server's memory and start-up.
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
}
# The mirror tries again by itself. By default one call to a dead server blocks for four minutes.
_NO_RETRIES = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "30"}
_LOGIN = re.compile(
    r"MLFLOW_TRACKING_(USERNAME|PASSWORD|TOKEN|AUTH|AWS_SIGV4|INSECURE_TLS|\w+_CERT_PATH)"
    r"|MLFLOW_S3_ENDPOINT_URL|MLFLOW_WORKSPACE"
)


class _Child:
    """Runs Python in a new process, and keeps its errors for a message."""

    def __init__(
        self, arguments: Sequence[str], variables: Mapping[str, str], **options: Any
    ) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  Closed by `end`.
        # The user's own MLflow settings are meant for another server.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MLFLOW_")}
        options.setdefault("stdout", self._log)
        self.process: subprocess.Popen[bytes] = subprocess.Popen(
            [sys.executable, "-P", *arguments],
            env=inherited | NO_TELEMETRY | _UNUSED_FEATURES | dict(variables),
            stderr=self._log,
            **options,
        )

    def end(self, grace: float) -> str:
        """End the process, and return the last error that it printed."""
        self.process.terminate()
        try:
            self.process.wait(grace)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        with self._log:
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").splitlines()
        if not lines:
            return f"exit status {self.process.returncode}"
        errors = [line for line in lines if "Error" in line or "Exception" in line] or lines
        return errors[-1].strip().removeprefix("Error: ")


class MirrorProcess:
    """Keeps MLflow up to date on one sweep while the block runs, or on all of them once."""

    def __init__(
        self, store: Store, sweep: str | None, url: str | None, on_note: Callable[[str], None]
    ) -> None:
        self._store = store
        self._url = url
        self._on_note = on_note
        self._arguments = [store.location, sweep or "", url or ""]
        self._has_begun = False
        self._pipe: IO[bytes] | None = None
        self.problem: str | None = None

    def begin(self) -> None:
        """Let the process start writing. Until now it has only imported MLflow."""
        self._has_begun = True
        self.changed("")

    def changed(self, trial: str) -> None:
        """Announce a change, without waiting. A lost notice is made up for at the end."""
        with suppress(OSError):
            if self._pipe is not None:
                self._pipe.write(f"{trial}\n".encode())

    def __enter__(self) -> Self:
        login = {k: v for k, v in os.environ.items() if self._url and _LOGIN.fullmatch(k)}
        # In its own session it outlives Ctrl-C, just long enough to mark the runs that were cut.
        self._child = _Child(
            ["-c", _MIRROR, *self._arguments],
            _NO_RETRIES | login,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._child.process.stdin is not None
        self._pipe = self._child.process.stdin
        os.set_blocking(self._pipe.fileno(), False)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        assert self._pipe is not None
        self._pipe.close()
        timeout = None
        if kind is not None:  # After an error, wait only for the runs that were cut to be marked.
            timeout = _GRACE_SECONDS if self._has_begun else 0
        try:
            with suppress(subprocess.TimeoutExpired):
                self._child.process.wait(timeout)
        finally:
            last_error = self._child.end(grace=0)
            self._listener.join(_GRACE_SECONDS)
        if self._child.process.returncode:
            remedy = self._remedy(last_error)
            self.problem = (
                f"MLflow is not up to date ({last_error}). The results are safe. {remedy}"
            )

    def _listen(self) -> None:
        assert self._child.process.stdout is not None
        with self._child.process.stdout as output:
            for line in output:
                if line.startswith(b"note "):  # MLflow prints there too.
                    self._on_note(line.decode().removeprefix("note ").removesuffix("\n"))

    def _remedy(self, error: str) -> str:
        if self._url is None:
            database = self._store.local_folder / MLFLOW_DATABASE
            return f"If {database} is damaged, delete it: `ordbench ui` rebuilds it."
        check = f"that {self._url} is up, and that its --allowed-hosts has that name"
        if LOGIN_REFUSED in error:
            check = (
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN"
            )
        return f"Check {check}; then `ordbench ui --mlflow URL` brings it up to date."


def catch_up(store: Store, url: str | None) -> dict[str, str]:
    """Bring MLflow up to date on every sweep. Return their experiments' ids by sweep."""
    if not store.sweeps():
        raise InputError(f"the store {store.location} holds no sweep. Run one, or check --store.")
    lines: list[str] = []
    with MirrorProcess(store, None, url, lines.append) as mirror:
        mirror.begin()
    if mirror.problem:
        raise StepError(mirror.problem)
    return {sweep: experiment for experiment, _, sweep in (line.partition(" ") for line in lines)}


def runs_pages(url: str, experiments: Mapping[str, str]) -> dict[str, str]:
    """Link to each sweep's view, since MLflow's front page shows only tools for language models."""
    view = f"runs?workflowType=machine_learning&viewStateShareKey={VIEW}"
    return {sweep: f"{url}/#/experiments/{number}/{view}" for sweep, number in experiments.items()}


def serve(store: Store, port: int, on_ready: Callable[[dict[str, str]], None]) -> None:
    """Bring MLflow up to date and serve it until interrupted. It has no login, hence loopback.

    `on_ready` gets each sweep's address.
    """
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise InputError(f"cannot listen on port {port}: {reason}. Try another --port.") from None
    experiments = catch_up(store, None)
    command = [
        *("-m", "mlflow", "server", "--backend-store-uri", f"sqlite:///{MLFLOW_DATABASE}"),
        *("--host", HOST, "--port", str(port), "--workers", "1"),
    ]
    server = _Child(command, {}, stdin=subprocess.DEVNULL, cwd=store.local_folder)
    try:
        while server.process.poll() is None and not _listening(port):
            time.sleep(0.2)
        if server.process.poll() is None:
            on_ready(runs_pages(f"http://{HOST}:{port}", experiments))
        server.process.wait()
    finally:
        last_error = server.end(_GRACE_SECONDS)
    raise StepError(f"the MLflow server stopped ({last_error}).")


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
