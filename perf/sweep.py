"""Times a whole `ordbench run` beside the yardsticks, and shows where its trials' time goes.

    python -m perf.sweep KNEE_FOLDER [--kinds floor textbook] [--workloads scratch frozen]

`yardstick.py` starts Ray and MLflow itself, so it is run with their outward defaults off. Our runs
start from an empty store and cache, and include the report.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import fmean, median

import yaml

from ordbench.bench.store import Store
from ordbench.bench.store.selection import load_results
from ordbench.data.workers import usable_cores
from ordbench.heads import HEADS
from ordbench.loopback import local_ray_variables

COMMAND = [sys.executable, "-m", "ordbench"]
RESNET = {"name": "timm", "model": "resnet18.a1_in1k", "pretrained": True, "frozen": True}
TEN_RUNS = {
    "select": {"reseed": False},
    "grid": {"train.lr": [1e-3, 3e-3]},
    "methods": {"softmax": {"head": {"name": "softmax"}}},
}
WORKLOADS = {
    "scratch": TEN_RUNS
    | {
        "data": {"augment": "mild"},
        "backbone": {"name": "timm", "model": "test_resnet"},
        "train": {"epochs": 2, "batch_size": 32},
    },
    "frozen": TEN_RUNS | {"backbone": RESNET, "train": {"epochs": 3, "batch_size": 64}},
    "heads": {
        "backbone": RESNET,
        "methods": {name: {"head": {"name": name}} for name in HEADS.entries},
    },
}
"""`heads` has no yardstick, and finds its features in the cache if `frozen` ran before it."""


def ours(workload: str, work: Path) -> float:
    sweep = {"name": workload, "tasks": {"knee": {"data": {"path": "shards"}}}}
    (work / "sweep.yaml").write_text(yaml.safe_dump(sweep | WORKLOADS[workload], sort_keys=False))
    store = Store(tempfile.mkdtemp(dir=work))
    cache = work / "cache"
    if workload != "heads":
        shutil.rmtree(cache, ignore_errors=True)
    started = time.perf_counter()
    subprocess.run(
        [*COMMAND, "run", "sweep.yaml", "--store", store.location],
        cwd=work,
        env=os.environ | {"ORDBENCH_CACHE": str(cache)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    seconds = time.perf_counter() - started
    results = load_results(store.plan(workload), store).values()
    kappa = fmean(result.test["qwk"] for result in results)
    print(f"{workload}: {len(results)} runs in {seconds:.1f} s, mean test kappa {kappa:.3f}")
    phases: Counter[str] = Counter()
    for result in results:
        phases.update(result.phases)
    each = {phase: total / min(usable_cores(), len(results)) for phase, total in phases.items()}
    each["outside trials"] = seconds - sum(each.values())
    print("  a worker's seconds:", ", ".join(f"{name} {s:.1f}" for name, s in each.items()))
    return seconds


def yardstick(kind: str, workload: str, data: Path) -> float:
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")  # See cluster/local_ray.py.
        variables = local_ray_variables() | {
            "HOME": home,
            "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        }
        output = subprocess.check_output(
            [sys.executable, "-m", "perf.yardstick", kind, workload, data, home],
            env=os.environ | variables,
            stderr=subprocess.DEVNULL,
        )
    result = json.loads(output.splitlines()[-1])
    print(f"  {kind}: {result['seconds']} s, kappa {result['test_qwk']:.3f}")
    return result["seconds"]


def side_by_side(workload: str, options: argparse.Namespace, work: Path) -> None:
    """A shared machine's speed drifts, so ours takes turns with the floor, around the textbook."""
    seconds: dict[str, list[float]] = defaultdict(list)
    for number in range(options.rounds):
        seconds["ours"].append(ours(workload, work))
        for kind in options.kinds:
            if kind == "floor" or number == (options.rounds - 1) // 2:
                seconds[kind].append(yardstick(kind, workload, options.data))
    middle = {kind: median(times) for kind, times in seconds.items()}
    print(f"{workload}, medians:", ", ".join(f"{kind} {s:.1f} s" for kind, s in middle.items()))
    if "floor" in middle:
        print(f"  {middle['ours'] / middle['floor']:.2f} floors")
    if "textbook" in middle:
        print(f"  {middle['textbook'] / middle['ours']:.2f} times as fast as the textbook")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--kinds", nargs="*", default=["floor", "textbook"])
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        shard = [*COMMAND, "shard", options.data, work / "shards", "--size", "48"]
        subprocess.run(shard, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        for workload in options.workloads:
            if workload != "heads":
                side_by_side(workload, options, work)
            else:
                ours(workload, work)


if __name__ == "__main__":
    main()
