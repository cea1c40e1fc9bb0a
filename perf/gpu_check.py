"""Try everything that ordbench does on a GPU, in under eight minutes, and write one page.

    python -m perf.gpu_check [--data SHARDS] [--out gpu-check.md] [--device cpu]

It needs neither Ray nor MLflow. With `--device cpu` it runs shrunk, which shows only that the check
itself works. Each part has a process and a time limit of its own, so that one that crashes or hangs
costs no other.
"""

import argparse
import os
import platform
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from ordbench.bench.resources.gpus import gpus_here
from ordbench.bench.starting.demo import prepare_demo
from ordbench.data.workers import usable_cores

ROOT = Path(__file__).parents[1]
TOGETHER_SECONDS, ALONE_SECONDS = 270, 160
TOGETHER = {
    "tests": "The CUDA tests",
    "modes": "Every head in every mode",
    "sweep": "A whole sweep",
    "resumption": "A killed trial",
    "rerun": "A rerun",
}
ALONE = {"benchmark": "The benchmark"}
"""It is timed, so it has the GPU to itself."""


@dataclass(frozen=True)
class Outcome:
    title: str
    verdict: str
    seconds: float
    markdown: str


def run_part(name: str, data: Path, device: str, limit: float | None) -> Outcome:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(
            [sys.executable, "-u", "-m", "perf.gpu_parts", name, data, folder, device],
            cwd=ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            output, errors = process.communicate(timeout=limit)
            verdict = "failed" if process.returncode else "passed"
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, errors = process.communicate()
            verdict = "ran out of time"
    if verdict != "passed":
        output += "\n```text\n" + "\n".join(errors.splitlines()[-30:]) + "\n```\n"
    outcome = Outcome((TOGETHER | ALONE)[name], verdict, time.monotonic() - started, output)
    print(f"{outcome.title}: {verdict}, after {outcome.seconds:.0f} s", flush=True)
    return outcome


def page(machine: str, outcomes: list[Outcome], seconds: float) -> str:
    lines = [
        "# GPU check\n",
        f"{machine}, with {usable_cores()} cores, torch {torch.__version__} and Python "
        f"{platform.python_version()}. It took {seconds:.0f} s.\n",
        "| Part | Verdict | Seconds |\n|---|---|---|",
        *(f"| {part.title} | {part.verdict} | {part.seconds:.0f} |" for part in outcomes),
        *(f"\n## {part.title}\n\n{part.markdown.strip()}" for part in outcomes),
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="a small data set; by default the demo's")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.md"))
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    started = time.monotonic()
    on_gpu = options.device == "cuda"
    if on_gpu and not gpus_here().names:
        sys.exit(f"{gpus_here().problem or 'There is no GPU.'} --device cpu runs the check shrunk.")
    machine = gpus_here().names[0] if on_gpu else "**No GPU was tried.** This ran shrunk on a CPU"

    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(TOGETHER)) as pool:
        data = (options.data or prepare_demo(Path(scratch)).with_name("shards")).resolve()
        for parts, seconds in ((TOGETHER, TOGETHER_SECONDS), (ALONE, ALONE_SECONDS)):
            limit = seconds if on_gpu else None
            calls = [pool.submit(run_part, name, data, options.device, limit) for name in parts]
            outcomes += [call.result() for call in calls]
            options.out.write_text(page(machine, outcomes, time.monotonic() - started))
    print(f"The results are in {options.out}.")
    sys.exit(any(part.verdict != "passed" for part in outcomes))


if __name__ == "__main__":
    main()
