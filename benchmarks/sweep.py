"""A whole `ordbench run` beside a yardstick script, and where its trials' time goes.

    python benchmarks/sweep.py KNEE_FOLDER [--yardstick SCRIPT] [--workloads scratch frozen heads]

The yardstick is called as `SCRIPT {textbook,floor} WORKLOAD DATA_FOLDER WORK_FOLDER`, and its last
line is JSON with `seconds` and `test_qwk`. It starts Ray and MLflow itself, so it runs with their
outward defaults off. Our runs start from an empty store and cache, and include the report.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import fmean

import yaml

from ordbench.bench.loopback import private_ray_variables
from ordbench.bench.selection import load_results
from ordbench.bench.store import Store
from ordbench.data.workers import usable_cores
from ordbench.heads import HEADS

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
    store = Store(work / f"{workload}-store")
    cache = work / ("scratch-cache" if workload == "scratch" else "frozen-cache")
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


def yardstick(script: Path, kind: str, workload: str, data: Path, work: Path) -> dict[str, float]:
    (home := work / f"{kind}-{workload}").mkdir()
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")  # See ordbench.bench.private_ray.
    variables = private_ray_variables() | {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
    }
    command = [sys.executable, script, kind, workload, data, home]
    output = subprocess.check_output(command, env=os.environ | variables, stderr=subprocess.DEVNULL)
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--yardstick", type=Path)
    parser.add_argument("--kinds", nargs="+", default=["floor", "textbook"])
    parser.add_argument("--workloads", nargs="+", default=list(WORKLOADS), choices=list(WORKLOADS))
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        shard = [*COMMAND, "shard", options.data, work / "shards", "--size", "48"]
        subprocess.run(shard, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        for workload in options.workloads:
            seconds = ours(workload, work)
            for kind in options.kinds if options.yardstick and workload != "heads" else ():
                theirs = yardstick(options.yardstick, kind, workload, options.data, work)
                ratio = seconds / theirs["seconds"]
                print(
                    f"  {kind}: {theirs['seconds']} s, kappa {theirs['test_qwk']:.3f}; ours is "
                    + (
                        f"{ratio:.2f} floors"
                        if kind == "floor"
                        else f"{1 / ratio:.2f} times as fast"
                    )
                )


if __name__ == "__main__":
    main()
