"""How often each test finds a difference between two methods that are equally good.

    python -m perf.false_positives [--repeats 2000] [--seeds 5] [--unpaired]

Both methods are drawn from one model, so every metric has the same true value for both and each
p below 0.05 is a false positive. The manual describes the model and gives the table.
"""

import argparse
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy.special import expit, ndtri

from ordbench.reports.analysis.comparison import on_one_split, without_pairs
from ordbench.reports.analysis.outcomes import Outcome
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.differences import Difference, paired_t
from ordbench.reports.stats.pooling import random_effects
from ordbench.scoring.auc import AucScorer
from ordbench.scoring.decoders import Decoder
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import SummedScorer

RANK_FRACTIONS = np.array([0.39, 0.18, 0.26, 0.13, 0.04])
CUTS = ndtri(RANK_FRACTIONS.cumsum()[:-1])
NOISES = {"steady": (0.15, 0.01), "noisy": (0.35, 0.05)}
"""The SD of a seed's own error on an image, and of its shift of all images."""
RUNS = ((1, 1), (1, 5), (3, 5))
"""The two methods' numbers of runs, for the tests without pairs."""

VALIDATION_FRACTION = 0.3
"""As in RetinaMNIST, which has 120 validation images beside 400 test images."""
KAPPA_RULE = "qwk by the kappa rule"
DATA_SETS = (3, 5, 9)
TEST_SIZES = (100, 400, 1600)
EFFECT_SDS = (0, 0.3, 0.8)
"""The SD over data sets of the log of the factor between the two methods' errors."""


def _f1_terms(p: Predictions) -> np.ndarray:
    true, predicted = (np.arange(p.num_ranks)[:, None] == ranks for ranks in (p.rank, p.predicted))
    return np.vstack([2 * (true & predicted), true.astype(int) + predicted])


def _macro_f1(sums: np.ndarray) -> np.ndarray:
    return np.nanmean(np.divide(*np.split(sums[1:], 2)), 0)


AS_A_USERS = SummedScorer("Macro F1", True, _f1_terms, _macro_f1, smooth=False)
"""It gives the bootstrap values that a user's macro F1 gets, but far more quickly."""
SCORERS = METRICS | {"auc_2": AucScorer.at(2), "auc_4": AucScorer.at(4), "MacroF1": AS_A_USERS}


def draw(
    rng: np.random.Generator,
    images: int,
    seeds: int,
    noise: str,
    effect: float = 0,
    shifts: bool = True,
) -> list[list[Predictions]]:
    """Draw a new test set with two images per patient, and two methods' runs on it.

    The first method's own errors are e^effect times the second's. Without `shifts`, not only the
    methods but all their fitted models are equally good.
    """
    ids = np.arange(images)
    group = ids // 2
    seed_sd, shift_sd = NOISES[noise]
    if not shifts:
        shift_sd = 0

    def correlated(*shape: int) -> np.ndarray:
        """Draw standard normals, with a correlation of 0.6 between a patient's images."""
        patients = rng.normal(size=(*shape, images // 2))[..., group]
        return 0.6**0.5 * patients + 0.4**0.5 * rng.normal(size=(*shape, images))

    severity = correlated()
    rank = np.digitize(severity, CUTS)
    seen = severity + 0.5 * correlated()
    methods = []
    for factor in np.exp([effect / 2, -effect / 2]):
        # A method errs on the same images whatever its seed, which a test over seeds cannot see.
        latent = seen + 0.3 * factor * correlated() + seed_sd * correlated(seeds)
        latent += shift_sd * rng.normal(size=(seeds, 1))
        below = expit((CUTS - 0.7 * latent[..., None]) / 0.3)
        probs = np.diff(below, prepend=0, append=1)
        # Bumps, so that not every distribution has one peak.
        bumps = 0.5 * rng.normal(size=probs.shape[1:]) + seed_sd * rng.normal(size=probs.shape)
        probs *= np.exp(bumps)
        probs /= probs.sum(-1, keepdims=True)
        predicted = (probs.cumsum(-1)[..., :-1] < 0.5).sum(-1)
        methods.append(
            [
                Predictions(len(RANK_FRACTIONS), ids, group, rank, ranks, np.log(p, order="F"))
                for ranks, p in zip(predicted, probs, strict=True)
            ]
        )
    return methods


def by_kappa_rule(
    rng: np.random.Generator, images: int, seeds: int, noise: str, effect: float = 0
) -> list[list[Predictions]]:
    """Draw validation images too, fit each run's kappa rule on them, and decode its test images."""
    rows = np.arange(images + 2 * round(VALIDATION_FRACTION * images / 2))
    return [
        [Decoder(rule="kappa").fitted(p.take(rows[images:]))(p.take(rows[:images])) for p in runs]
        for runs in draw(rng, len(rows), seeds, noise, effect)
    ]


def tested(name: str, methods: list[list[Predictions]]) -> tuple[Difference, Difference]:
    """Apply the seeds-and-groups test and the seed-only test."""
    metric, pairs = SCORERS[name], list(zip(*methods, strict=True))
    differences = [metric(a) - metric(b) for a, b in pairs]
    resampled = [metric.resampled(a) - metric.resampled(b) for a, b in pairs]
    groups = len(methods[0][0].rank) // 2
    return on_one_split(metric, differences, resampled, groups), paired_t(differences)


def false_positives(
    metrics: Sequence[str], images: int, noise: str, repeats: int, seeds: int = 5
) -> dict[str, np.ndarray]:
    """Return each metric's rates for the seeds-and-groups test and for the seed-only test."""
    rng, kappa_rng = (
        np.random.default_rng([images, seeds, list(NOISES).index(noise), *more])
        for more in ([], [1])
    )
    rejections = {name: np.zeros(2) for name in metrics}
    for _ in range(repeats):
        methods = draw(rng, images, seeds, noise) if set(metrics) != {KAPPA_RULE} else []
        for name in metrics:
            if name == KAPPA_RULE:
                tests = tested("qwk", by_kappa_rule(kappa_rng, images, seeds, noise))
            else:
                tests = tested(name, methods)
            rejections[name] += [test.p < LEVEL for test in tests]
    return {name: hits / repeats for name, hits in rejections.items()}


def unpaired_false_positives(
    metrics: Sequence[str],
    images: int,
    noise: str,
    repeats: int,
    runs: Sequence[tuple[int, int]] = RUNS,
) -> dict[str, np.ndarray]:
    """Return each metric's (len(runs), 2) rates for methods with these numbers of runs.

    In the first column the fitted models are equally good, and in the second only the methods are.
    A test with one run on either side claims its level only for the first.
    """
    rng = np.random.default_rng([images, list(NOISES).index(noise), 2])
    most = np.max(runs, 0)
    rejections = {name: np.zeros((len(runs), 2)) for name in metrics}
    for _ in range(repeats):
        for column, shifts in enumerate((False, True)):
            methods = draw(rng, images, most.max(), noise, shifts=shifts)
            for name in metrics:
                metric = SCORERS[name]
                a, b = (
                    [Outcome(metric(p), resampled=metric.resampled(p)) for p in own[:count]]
                    for own, count in zip(methods, most, strict=True)
                )
                tests = (without_pairs(metric, a[:m], b[:n], images // 2) for m, n in runs)
                rejections[name][:, column] += [test.p < LEVEL for test in tests]
    return {name: hits / repeats for name, hits in rejections.items()}


def over_data_sets(
    counts: Sequence[int], effect_sd: float, repeats: int, seeds: int = 5
) -> tuple[list[float], float]:
    """Return the rate for each count of data sets, and the SD of the true differences in kappa.

    The methods are equally good on average over data sets, but not on each. Each repeat picks from
    one stock of simulated data sets, and swaps the methods at random so that the true mean is 0.
    """
    rng = np.random.default_rng([seeds, round(100 * effect_sd)])
    stock = [
        tested("qwk", by_kappa_rule(rng, size, seeds, noise, rng.normal(0, effect_sd)))[0]
        for size, noise in zip(
            rng.choice(TEST_SIZES, repeats), rng.choice([*NOISES], repeats), strict=True
        )
    ]
    differences, variances = np.array([(d.diff, d.se**2) for d in stock]).T
    rates = []
    for count in counts:
        picks = (rng.choice(repeats, count, replace=False) for _ in range(repeats))
        means = (
            random_effects(rng.choice([-1, 1], count) * differences[rows], variances[rows])[0]
            for rows in picks
        )
        rates.append(float(np.mean([mean.p < LEVEL for mean in means])))
    return rates, float(np.sqrt(max(np.mean(differences**2 - variances), 0)))


def print_unpaired(metrics: Sequence[str], repeats: int) -> None:
    cases = [(images, noise) for noise in NOISES for images in (60, 400, 4000)]
    with ProcessPoolExecutor() as pool:
        calls = [pool.submit(unpaired_false_positives, metrics, *case, repeats) for case in cases]
    print("| Metric | Runs |", " | ".join(f"{images:,}, {noise}" for images, noise in cases), "|")
    print("|---" * (2 + len(cases)) + "|")
    for name in metrics:
        for row, (m, n) in enumerate(RUNS):
            cells = ["{:.1%} ({:.1%})".format(*call.result()[name][row]) for call in calls]
            print(f"| `{name}` | {m} against {n} |", " | ".join(cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeats", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=5)
    rows = [*SCORERS, KAPPA_RULE]
    parser.add_argument("--metrics", nargs="+", default=rows, choices=rows)
    parser.add_argument("--data-sets", nargs="*", type=float, default=EFFECT_SDS, metavar="SD")
    parser.add_argument("--unpaired", action="store_true", help="one run, or unequal numbers")
    options = parser.parse_args()
    cases = [(images, noise) for noise in NOISES for images in (400, 4000)]
    if options.unpaired:
        print_unpaired([name for name in options.metrics if name in SCORERS], options.repeats)
        return
    with ProcessPoolExecutor() as pool:
        calls = [
            pool.submit(false_positives, options.metrics, *case, options.repeats, options.seeds)
            for case in cases
        ]
        pooled = [
            pool.submit(over_data_sets, DATA_SETS, sd, options.repeats, options.seeds)
            for sd in options.data_sets
        ]
    rates = [call.result() for call in calls]
    print("| Metric |", " | ".join(f"{images:,}, {noise}" for images, noise in cases), "|")
    print("|---" * (1 + len(cases)) + "|")
    for name in options.metrics:
        cells = ["{:.1%} ({:.1%})".format(*rate[name]) for rate in rates]
        print(f"| `{name}` |", " | ".join(cells), "|")
    print("\n| SD of the true differences |", " | ".join(f"{n} data sets" for n in DATA_SETS), "|")
    print("|---" * (1 + len(DATA_SETS)) + "|")
    for by_count, spread in (call.result() for call in pooled):
        print(f"| {spread:.3f} |", " | ".join(f"{rate:.1%}" for rate in by_count), "|")


if __name__ == "__main__":
    main()
