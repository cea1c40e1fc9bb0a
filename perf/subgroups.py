"""How often the test of a gap between two subgroups finds one that is not there.

    python -m perf.subgroups [--repeats 2000]

The runs are those of perf.false_positives, and levels are drawn without regard to them.
The manual gives their range.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from ordbench.reports.analysis.subgroups import gap, resample
from ordbench.reports.stats import LEVEL
from ordbench.scoring.metrics import built_in_metric
from perf.false_positives import NOISES, draw

IMAGES = 400
DESIGNS = {
    "100 and 100 patients": lambda rng: np.arange(IMAGES) < 200,
    "30 and 170": lambda rng: np.arange(IMAGES) < 60,
    "12 and 188": lambda rng: np.arange(IMAGES) < 24,
    "Left and right eyes": lambda rng: np.arange(IMAGES) % 2 == 0,
    "Images at random": lambda rng: rng.random(IMAGES) < 0.3,
}
"""Each marks the first level's images. A patient has two neighbouring images."""
TESTED = [
    *("qwk", "mae", "accuracy", "one_off", "rmse", "linear_kappa", "spearman", "kendall"),
    *("nll", "rps", "top2", "top3", "unimodality", "auc_2"),
]


def false_positives(design: str, metrics: Sequence[str], repeats: int) -> dict[str, float]:
    """Return each metric's rate. The repeats take turns at steady and noisy seeds."""
    rng = np.random.default_rng([list(DESIGNS).index(design), 19])
    found = dict.fromkeys(metrics, 0)
    for repeat in range(repeats):
        runs, _ = draw(rng, IMAGES, 5, list(NOISES)[repeat % 2])
        member = DESIGNS[design](rng)
        for name in metrics:
            scorer = built_in_metric(name)
            levels = (resample(scorer, runs, rows) for rows in (member, ~member))
            found[name] += gap(scorer, *levels).p < LEVEL
    return {name: hits / repeats for name, hits in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--metrics", nargs="+", default=TESTED)
    options = parser.parse_args()
    simulate = partial(false_positives, metrics=options.metrics, repeats=options.repeats)
    with ProcessPoolExecutor() as pool:
        rates = list(pool.map(simulate, DESIGNS))
    print("| Metric |", " | ".join(DESIGNS), "|")
    print("|---" * (1 + len(DESIGNS)) + "|")
    for name in options.metrics:
        print(f"| `{name}` |", " | ".join(f"{rate[name]:.1%}" for rate in rates), "|")


if __name__ == "__main__":
    main()
