"""Records which drivers are at work on a store, and which trials they hold.

Each driver writes a heartbeat every few seconds. Its claim on a trial is a file that only one of
several drivers can create. The claim lapses when the driver dies, and another driver then claims
the next number. A worker that sees a higher number than its own saves nothing.
"""

import itertools
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
from pydantic import Field

from ordbench.bench.store import paths
from ordbench.bench.store.store import Store
from ordbench.errors import InputError, StepError
from ordbench.files import Record, parse_record

BEAT_SECONDS = 3
SILENT_SECONDS = 45
"""A driver that has written no heartbeat for this long counts as dead."""
JOB_VARIABLE = "ORDBENCH_JOB"


def _this_host() -> str:
    """Name the place in which a process id is valid. Each container has its own first process."""
    with suppress(psutil.Error):
        return f"{socket.gethostname()} {psutil.Process(1).create_time()}"
    return ""


class Heartbeat(Record):
    driver: str = Field(default_factory=lambda: uuid.uuid4().hex, pattern=r"^\w+$")
    sweep: str
    host: str = Field(default_factory=_this_host)
    pid: int = Field(default_factory=os.getpid)
    job: str | None = Field(default_factory=lambda: os.environ.get(JOB_VARIABLE))
    time: float = 0
    running: dict[str, float] = Field(default_factory=dict)
    """The fraction of each running trial that is done."""
    seconds_left: float | None = None

    @property
    def is_alive(self) -> bool:
        if self.host and self.host == _this_host():
            try:
                if psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE:
                    return False
            except psutil.NoSuchProcess:
                return False
        return time.time() - self.time < SILENT_SECONDS


def find_driver(store: Store, driver: str) -> Heartbeat | None:
    """Return a driver's latest heartbeat, if that driver is alive."""
    found = store.record(Heartbeat, paths.heartbeat(driver), "Delete it.")
    return found if found and found.is_alive else None


def live_drivers(store: Store) -> list[Heartbeat]:
    drivers = (name.removesuffix(".json") for name in store.files.names(paths.DRIVERS))
    return [heartbeat for driver in drivers if (heartbeat := find_driver(store, driver))]


@contextmanager
def writing_heartbeats(store: Store, current: Callable[[], Heartbeat]) -> Iterator[None]:
    """Write heartbeats while the block runs. Only the first may fail, which tests the store."""
    name = paths.heartbeat(current().driver)
    over = threading.Event()

    def write() -> None:
        store.files.write(name, current().model_copy(update={"time": time.time()}).to_bytes())

    def beat() -> None:
        while not over.wait(BEAT_SECONDS):
            with suppress(OSError, InputError, StepError):
                write()

    write()
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(BEAT_SECONDS)
        with suppress(OSError, InputError, StepError):
            store.files.remove(name)


class _Holder(Record):
    driver: str


@dataclass(frozen=True)
class Claim:
    trial: str
    number: int

    @property
    def file(self) -> str:
        return paths.claim(self.trial, self.number)

    def is_superseded(self, store: Store) -> bool:
        later = Claim(self.trial, self.number + 1)
        return store.files.exists(later.file) or not store.files.exists(self.file)

    def release(self, store: Store) -> None:
        for number in range(self.number, -1, -1):
            store.files.remove(paths.claim(self.trial, number))


def claim(store: Store, trial: str, driver: str) -> Claim | None:
    """Claim a trial for `driver`. Return None while another live driver holds it."""
    for number in itertools.count():
        attempt = Claim(trial, number)
        if store.files.create(attempt.file, _Holder(driver=driver).to_bytes()):
            return attempt
        if not store.files.exists(paths.claim(trial, number + 1)):
            holder = holder_of(store, attempt.file)
            if holder == driver:  # The answer to the first request was lost.
                return attempt
            if holder is None or (holder and find_driver(store, holder)):
                break
    return None


def holder_of(store: Store, file: str) -> str | None:
    """Return a claim's driver: empty if it died while writing, and None if it has released it."""
    if (content := store.files.read(file)) is None:
        return None
    with suppress(InputError):
        return parse_record(_Holder, content, file, "").driver
    return ""
