"""Time and peak memory of a report on 135 runs of 53,576 test images, and on ten times the runs.

    python -m perf.report [--cases methods seeds grid csv] [--scales 1 10]

Each report runs in a new process, so its time includes start-up and figures. Linux only. The
larger stores take 4 GB of scratch space.
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.csv

from ordbench.bench.results.from_store import gather
from perf.made_up import MadeUp, Spec
from perf.processes import measure

IMAGES = 53_576
GRID = {
    "head.link": ["logit", "probit", "cloglog"],
    "train.lr": [1e-2, 1e-3, 1e-4],
    "train.batch_size": [5, 10, 15],
}
CASES = {
    "methods": "27 methods × 5 seeds, all compared and drawn; then 270 methods",
    "seeds": "the same; then 50 seeds",
    "grid": "a grid of 27 settings × 5 seeds, with its fresh seeds and softmax; then 50 seeds",
    "csv": "`compare` on the predictions of 27 methods × 5 seeds; then 50 seeds",
}


def prepare(case: str, scale: int, folder: Path) -> list[str]:
    """Write the case's input into `folder`, and return the arguments of the command to time."""
    number, seeds = (27 * scale, 5) if case == "methods" else (27, 5 * scale)
    heads = ("softmax", "clm", "gp")
    methods = {f"m{n}": Spec(heads[n % 3], 0.3 + n % 27 / 100) for n in range(number)}
    if case == "grid":
        methods = {"softmax": Spec("softmax"), "clm": Spec(grid=GRID)}
    plan, store = MadeUp(methods, seeds=seeds, images=IMAGES).write(folder)
    if case != "csv":
        return ["report", plan.name, "--store", str(folder)]
    with (folder / "predictions.csv").open("wb") as file:
        for method in gather(plan, store).tasks[0].methods:
            for run in method.headline:
                columns = dict(list(run.predictions("test").columns().items())[:4])
                labels = {"method": [method.name] * IMAGES, "seed": [run.seed] * IMAGES}
                options = pyarrow.csv.WriteOptions(include_header=file.tell() == 0)
                pyarrow.csv.write_csv(pa.table(labels | columns), file, options)
    return ["compare", file.name, "--metric", "qwk", "--baseline", "m0"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--scales", nargs="+", type=int, default=[1, 10])
    options = parser.parse_args()
    for case in options.cases:
        print(f"{case}: {CASES[case]}")
        for scale in options.scales:
            # In another process, since a child's peak memory starts from its parent's.
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as pool:
                arguments = pool.submit(prepare, case, scale, Path(scratch)).result()
                used = measure("-m", "ordbench", *arguments, "--out", f"{scratch}/out")
            print(
                f"  {135 * scale:>5} runs: {used.seconds:.1f} s ({used.cpu_seconds:.1f} s of CPU), "
                f"{used.peak_bytes / 1e9:.2f} GB",
                flush=True,
            )


if __name__ == "__main__":
    main()
