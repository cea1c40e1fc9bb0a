"""The mirror's process. Its standard output carries notes for the user, one per line."""

import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from ordbench.bench.store import Store
from ordbench.bench.store.leases import live_drivers
from ordbench.bench.tracking.experiment import Experiment
from ordbench.bench.tracking.processes import LOGIN_REFUSED
from ordbench.bench.tracking.server import Server
from ordbench.errors import describe_error
from ordbench.retrying import retry

PAUSE_SECONDS = 2.0
PATIENCE_SECONDS = 120
"""How long a server may be down once the sweep has ended."""


def follow(connect: Callable[[], Server], store: Store, sweep: str, is_remote: bool) -> None:
    """Mirror each trial whose id arrives on standard input, until that closes."""
    changes: queue.SimpleQueue[str] = queue.SimpleQueue()

    def read() -> None:
        for line in sys.stdin:
            changes.put(line.strip())

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    pending: dict[str, None] = {}
    experiment = None
    failing = False
    while reader.is_alive():
        started = time.monotonic()
        pending |= dict.fromkeys(changes.get() for _ in range(changes.qsize()))
        try:
            with connect().lock(sweep):
                experiment = experiment or Experiment(connect(), store, sweep)
                for trial in list(pending):
                    experiment.follow(trial)
                    del pending[trial]
            failing = False
        except Exception as error:  # From MLflow, its database or the store.
            if is_remote and not failing:
                _note(f"MLflow is behind ({_brief(error)}). Training goes on, and it catches up.")
            experiment = None
            failing = True
        # Resting as long as it worked leaves the trials most of the processor.
        reader.join(PAUSE_SECONDS if failing else max(PAUSE_SECONDS, time.monotonic() - started))


def finish(connect: Callable[[], Server], store: Store, sweep: str, is_remote: bool) -> None:
    """Mirror the whole sweep. A server that is down is waited for, and a database tried twice."""

    def announce_wait(error: Exception) -> None:
        if is_remote:
            _note(f"Waiting up to {PATIENCE_SECONDS} s for MLflow. The results are safe.")

    retry(
        lambda: _complete(connect(), store, sweep),
        _may_pass,
        pauses=[PAUSE_SECONDS],
        patience=PATIENCE_SECONDS if is_remote else None,
        on_wait=announce_wait,
    )


def catch_up(server: Server, store: Store) -> None:
    """Mirror every sweep once, and print each one's experiment."""
    for sweep in store.sweeps():
        _note(f"{_complete(server, store, sweep)} {sweep}")


def _complete(server: Server, store: Store, sweep: str) -> str:
    with server.lock(sweep):
        experiment = Experiment(server, store, sweep)
        experiment.complete({trial for driver in live_drivers(store) for trial in driver.running})
    return experiment.id


def _may_pass(error: BaseException) -> bool:
    lasting = ("UNAUTHENTICATED", "PERMISSION_DENIED", "ENDPOINT_NOT_FOUND")
    return getattr(error, "error_code", "") not in lasting


def _brief(error: Exception) -> str:
    if getattr(error, "error_code", "") == "UNAUTHENTICATED":
        return LOGIN_REFUSED
    text = describe_error(error)
    return "the server does not answer" if "failed with" in text and "exception" in text else text


def _note(text: str) -> None:
    with suppress(OSError):  # The driver has been killed, but its runs still need marking.
        os.write(sys.stdout.fileno(), f"note {text}\n".encode())


def main() -> None:
    """Mirror one sweep or, if `sweep` is empty, all. An empty `url` means the store's database."""
    location, sweep, url = sys.argv[1:]
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Stopping a job signals all of its processes.
    if not sys.stdin.readline():  # The driver gave up before it had written anything.
        return
    try:
        store = Store(location)
        store.local_folder.mkdir(parents=True, exist_ok=True)
        os.chdir(store.local_folder)
        connect = cache(lambda: Server(url or None))
        if sweep:
            follow(connect, store, sweep, is_remote=bool(url))
            finish(connect, store, sweep, is_remote=bool(url))
        else:
            catch_up(connect(), store)
    except Exception as error:
        sys.exit(f"Error: {_brief(error)[:300]}")
