"""Measures what a sweep of tiny trials costs beyond their own work, and the driver's memory.

    python -m perf.scheduling [TRIALS ...]

Each sweep is a whole `ordbench run` with its MLflow mirror. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from ordbench.bench.store import Store
from ordbench.bench.store.selection import load_results
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing

SWEEP = """
name: tiny
seeds: {seeds}
train: {{epochs: 1, batch_size: 64}}
tasks:
  noise: {{data: {{path: shards}}, backbone: {{name: small_cnn, width: 2}}}}
methods:
  softmax: {{head: {{name: softmax}}}}
"""


def measure(trials: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        pixels = np.random.default_rng(0).integers(256, size=(90, 8, 8, 3), dtype=np.uint8)
        items = [Item(str(n), image, str(n % 3), str(n)) for n, image in enumerate(pixels)]
        import_dataset(Listing(items, origin="noise"), folder / "shards")
        (folder / "tiny.yaml").write_text(SWEEP.format(seeds=list(range(trials))))
        seconds, memory = run(folder)
        store = Store(folder / "ordbench-store")
        results = sorted(load_results(store.plan("tiny"), store).values(), key=lambda r: r.finished)

    # From the first trial's start to the last one's end, each worker either trains or waits.
    workers = len(os.sched_getaffinity(0))
    span = results[-1].finished - min(result.finished - result.seconds for result in results)
    work = sum(result.seconds for result in results)
    marks = [memory[max(1, round(share * trials)) - 1] for share in (0.1, 0.5, 1)]
    print(
        f"{trials} trials on {workers} workers: {seconds:.0f} s, {span:.0f} s of it training\n"
        f"  a trial's own time           {work / trials:.3f} s\n"
        f"  a worker's wait, per trial   {(span * workers - work) / trials:.3f} s\n"
        f"  whole command less the work  {(seconds - work / workers) / trials:.3f} s per trial\n"
        f"  driver at 10%, 50% and 100%  {', '.join(f'{mark / 1e6:.0f}' for mark in marks)} MB"
    )


def run(folder: Path) -> tuple[float, list[int]]:
    """Return the command's seconds, and the driver's resident memory as each trial ends."""
    command = [sys.executable, "-m", "ordbench", "run", "tiny.yaml"]
    variables = os.environ | {"ORDBENCH_CACHE": str(folder / "cache"), "PYTHONUNBUFFERED": "1"}
    started = time.perf_counter()
    with psutil.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE) as driver:
        memory = [driver.memory_info().rss for line in driver.stdout if line.startswith(b"[")]
    if driver.returncode:
        sys.exit(driver.returncode)
    return time.perf_counter() - started, memory


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trials", nargs="*", type=int, default=[100, 1000])
    for number in parser.parse_args().trials:
        measure(number)
