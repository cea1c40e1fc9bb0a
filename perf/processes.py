"""The time and peak memory of a Python command, in a process of its own. Linux only."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Usage:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    last_line: str


def measure(*arguments: object, cores: int | None = None) -> Usage:
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    ) as process:
        lines = process.stdout.read().splitlines() or [""]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    cpu = usage.ru_utime + usage.ru_stime
    return Usage(time.perf_counter() - started, cpu, usage.ru_maxrss * 1024, lines[-1])
