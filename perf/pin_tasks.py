"""Pins the fingerprint and the splits of tasks that have been prepared from their reference files.

    python -m perf.pin_tasks DATA_FOLDER TASK...

To change a pinned task, raise its version, delete its file in ordbench/benchmark/pinned/, and
prepare it again first.
"""

import sys
from pathlib import Path

from ordbench.benchmark.fingerprints import PINNED
from ordbench.benchmark.preparing import Preparation

if __name__ == "__main__":
    folder, *tasks = sys.argv[1:]
    for task in tasks:
        identity = Preparation.model_validate_json(
            Path(folder, f"{task}.json").read_bytes()
        ).identity
        with (PINNED / f"{task}.json").open("xb") as file:
            file.write(identity.to_bytes())
        print(task, identity.fingerprint)
