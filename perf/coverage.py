"""How often the 95% interval of a mean score, or of a referral rate, holds the true value.

    python -m perf.coverage [--repeats 1000]

The runs are those of perf.false_positives. A method's true value is its mean over many seeds on a
very large test set. A single run's is that of the fitted model. The manual gives the table.
"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from ordbench.reports.stats.differences import corrected_t
from ordbench.reports.stats.means import Estimate, mean_score
from ordbench.reports.stats.referral import referral_rates
from ordbench.scoring.auc import AucScorer
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.predictions import Predictions
from perf.false_positives import draw

SCORERS = METRICS | {"auc_2": AucScorer.at(2)}
CUT, THRESHOLD = 2, 0.25
DESIGNS = {
    "5 seeds, 400 images": (5, 400, 1),
    "1 run, 400 images": (1, 400, 1),
    "1 run, 100 images": (1, 100, 1),
    "5 folds of 200 images": (1, 200, 5),
}
"""The numbers of seeds, of a split's test images, and of folds."""
LARGE = 20_000


def estimates(runs: list[Predictions], metrics: list[str]) -> dict[str, Estimate]:
    means = {name: mean_score(SCORERS[name], runs) for name in metrics}
    return means | referral_rates(runs, CUT, [THRESHOLD] * len(runs))


def over_folds(folds: list[Predictions], metrics: list[str]) -> dict[str, Estimate]:
    scores = {name: [SCORERS[name](fold) for fold in folds] for name in metrics}
    ratio = 1 / (len(folds) - 1)
    return {name: Estimate.of(corrected_t(values, ratio)) for name, values in scores.items()}


def true_values(noise: str, shifts: bool, metrics: list[str], draws: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    values = []
    for _ in range(draws):
        (run,), _ = draw(rng, LARGE, 1, noise, shifts=shifts)
        rates = referral_rates([run], CUT, [THRESHOLD])
        scores = {name: SCORERS[name](run) for name in metrics}
        values.append(scores | {name: rate.mean for name, rate in rates.items()})
    return {name: float(np.mean([each[name] for each in values])) for name in values[0]}


def coverage(design: str, metrics: list[str], repeats: int) -> dict[str, float]:
    """Return each score's coverage, among the repeats in which it has an interval."""
    seeds, images, folds = DESIGNS[design]
    shifts = seeds * folds > 1  # Without them, every fitted model has the method's true value.
    noise = "noisy" if shifts else "steady"
    truth = true_values(noise, shifts, metrics, draws=max(repeats // 10, 20))
    rng = np.random.default_rng([list(DESIGNS).index(design), 29])
    held, given = Counter(), Counter()
    for _ in range(repeats):
        splits = [draw(rng, images, seeds, noise, shifts=shifts)[0] for _ in range(folds)]
        runs = [run for split in splits for run in split]
        for name, found in (over_folds if folds > 1 else estimates)(runs, metrics).items():
            given[name] += not np.isnan(found.lo)
            held[name] += found.lo <= truth[name] <= found.hi
    return {name: held[name] / given[name] for name in truth if given[name]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=1000)
    parser.add_argument("--metrics", nargs="+", default=list(SCORERS))
    options = parser.parse_args()
    simulate = partial(coverage, metrics=options.metrics, repeats=options.repeats)
    with ProcessPoolExecutor() as pool:
        rates = list(pool.map(simulate, DESIGNS))
    print("| Score |", " | ".join(DESIGNS), "|")
    print("|---" * (1 + len(DESIGNS)) + "|")
    for name in rates[0]:
        cells = (f"{rate[name]:.1%}" if name in rate else "n/a" for rate in rates)
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
