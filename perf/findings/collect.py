"""Copy the scores of a sweep's finished tasks from a store into reports/benchmark.

    python -m perf.findings.collect SWEEP TRACK [--store STORE]

Each task gets two files. runs.csv has the scores of every final run. variances.csv has the variance
of each difference from softmax, since that needs the images' labels, which are not published.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ordbench.api.parameters import DEFAULT_STORE
from ordbench.bench.planning.lookup import find_plan
from ordbench.bench.results.from_store import gather
from ordbench.bench.store import Plan, Store
from ordbench.reports.analysis.comparison import on_one_split
from ordbench.reports.results import Label, Method, Run, Task, fold_means
from ordbench.reports.stats.differences import Difference, corrected_t
from ordbench.scoring.decoders import decoded
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats
from ordbench.scoring.temperature import fit_temperature, scaled
from ordbench.settings import describe_setting
from perf.findings import BASELINE, FOLDER

BY_THE_MEAN = ("expected_se", "dldl_v2", "mean_variance")
"""The losses that train the expected rank, and are therefore decoded by it."""


def customary(run: Run, test: Predictions) -> Predictions:
    """Decode by the method's own rule. The median stands in for a latent's interval."""
    assert run.recipe is not None
    rule = "mean" if run.recipe.loss in BY_THE_MEAN else run.recipe.built_in_rule
    return decoded(test, "median" if rule == "interval" else rule)


def after_scaling(run: Run, test: Predictions) -> Predictions:
    return scaled(test, fit_temperature(run.predictions("val")))


SCORES: dict[str, tuple[str, Callable[[Run, Predictions], Predictions] | None]] = {
    "qwk": ("qwk", None),
    "qwk_customary": ("qwk", customary),
    "mae_median": ("mae", lambda run, test: decoded(test, "median")),
    "mae_customary": ("mae", customary),
    "accuracy_mode": ("accuracy", lambda run, test: decoded(test, "mode")),
    "ece": ("ece", lambda run, test: test),
    "ece_scaled": ("ece", after_scaling),
}
"""Each column's metric, and what is first done to the probabilities, if it needs any."""


@dataclass(frozen=True)
class Scored:
    value: float
    resampled: Floats | None
    groups: int


ByRun = dict[tuple[Label, Label], Scored]


def score(task: Task, method: Method) -> dict[str, ByRun]:
    """Score each final run in each column, by its fold and the seed that it is paired by."""
    columns: dict[str, ByRun] = {column: {} for column in SCORES}
    for run in method.headline:
        if (test := run.predictions("test")) is None:
            continue
        for column, (metric, change) in SCORES.items():
            if change is None or test.log_probs is not None:
                seen = change(run, test) if change else test
                resampled = None if task.is_folded else METRICS[metric].resampled(seen)
                scored = Scored(METRICS[metric](seen), resampled, len(set(test.group)))
                columns[column][run.fold, run.replicate] = scored
    return columns


def difference(task: Task, column: str, a: ByRun, b: ByRun) -> Difference:
    """Apply the test that a report would."""
    pairs = [(key[0], a[key], b[key]) for key in a if key in b]
    gaps = [(fold, x.value - y.value) for fold, x, y in pairs]
    if task.is_folded:
        return corrected_t(fold_means(gaps), task.test_over_train)
    resampled = [x.resampled - y.resampled for _, x, y in pairs]
    metric, groups = METRICS[SCORES[column][0]], pairs[0][1].groups
    return on_one_split(metric, [gap for _, gap in gaps], resampled, groups)


def tables(task: Task) -> Iterator[tuple[str, pd.DataFrame]]:
    scores = {method.name: score(task, method) for method in task.methods}
    runs = [
        {
            "method": method.name,
            "fold": run.fold,
            "seed": run.seed,
            "state": run.state,
            "setting": describe_setting(run.setting),
            "val_qwk": run.val.get("qwk"),
            **{
                column: by_run[run.fold, run.replicate].value
                for column, by_run in scores[method.name].items()
                if (run.fold, run.replicate) in by_run
            },
        }
        for method in task.methods
        for run in method.headline
    ]
    variances = [
        {"method": name, "score": column}
        | vars(difference(task, column, by_run, scores[BASELINE][column]))
        for name, columns in scores.items()
        for column, by_run in columns.items()
        if by_run and name != BASELINE
    ]
    yield "runs", pd.DataFrame(runs)
    yield "variances", pd.DataFrame(variances).drop(columns="diff")


def collect(plan: Plan, store: Store, folder: Path) -> None:
    for task in gather(plan, store).tasks:
        if any(method.unfinished for method in task.methods):
            print(f"{task.name} is not finished, and is left out.")
            continue
        (folder / task.name).mkdir(parents=True, exist_ok=True)
        for name, table in tables(task):
            table.to_csv(folder / task.name / f"{name}.csv", index=False, float_format="%.6g")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sweep", help="The name of a sweep in the store.")
    parser.add_argument("--store", default=DEFAULT_STORE)
    parser.add_argument("track", help="The folder to write, such as frozen.")
    options = parser.parse_args()
    store = Store(options.store)
    plan = find_plan(options.sweep, store, print)
    collect(plan, store, FOLDER / options.track)


if __name__ == "__main__":
    main()
