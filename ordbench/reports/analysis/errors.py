"""Where the method that validation chooses errs: its confusion matrix, and its worst images."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.results import Label, Run
from ordbench.scoring.confusion import confusion_matrix
from ordbench.scoring.predictions import Predictions

MOST_IMAGES = 200


@dataclass(frozen=True)
class WrongImage:
    """A test image that all of a method's runs grade too high, or all too low."""

    method: str
    fold: Label
    image: object
    group: object
    rank: int
    predicted: int
    """The runs' median rank."""
    least_error: int
    """How many ranks the closest run is off."""
    mean_error: float
    probability: float
    """The runs' mean probability of the true rank, or NaN."""
    runs: int

    @property
    def sort_key(self) -> tuple[float, ...]:
        return -self.least_error, -self.mean_error, np.nan_to_num(self.probability)


@dataclass(frozen=True)
class Errors:
    runs: Sequence[Run]
    """In each fold, the chosen method's run that is best on validation."""
    counts: NDArray[np.int64]
    """Their (K, K) confusion matrix, with one row per true rank."""
    worst: Sequence[WrongImage]
    """With the worst first."""


def analyse_errors(task: TaskAnalysis) -> Errors | None:
    """Read the chosen method's test predictions, if every fold has such a method."""
    metric = task.validation_metric
    best_runs, counts = [], []
    worst: list[WrongImage] = []
    for fold, method in task.chosen.items():
        runs = method.finished(fold)
        tests = [test for run in runs if (test := run.predictions("test"))]
        if not tests or len(tests) < len(runs):
            return None
        on_val = [task.question.scorers[metric].sort_key(run.val.get(metric)) for run in runs]
        best = int(np.argmax(on_val))
        best_runs.append(runs[best])
        counts.append(confusion_matrix(tests[best]))
        if all(np.array_equal(test.image, tests[0].image) for test in tests):
            worst += agreed_errors(method.name, fold, tests)
    if len({matrix.shape for matrix in counts}) != 1:
        return None
    worst.sort(key=lambda image: image.sort_key)
    return Errors(best_runs, np.sum(counts, 0).astype(np.int64), worst[:MOST_IMAGES])


def agreed_errors(method: str, fold: Label, runs: Sequence[Predictions]) -> Iterator[WrongImage]:
    """List the images whose closest run is furthest off, with all runs on one side of the truth."""
    first = runs[0]
    errors = np.sort([run.predicted - first.rank for run in runs], axis=0)
    least = np.maximum(errors[0], -errors[-1])
    mean = np.abs(errors).mean(0)
    true = (np.arange(len(first.rank)), first.rank)
    of_truth = [np.exp(run.log_probs[true]) for run in runs if run.log_probs is not None]
    probability = np.mean(of_truth, 0) if of_truth else np.full(len(mean), np.nan)
    order = np.lexsort((probability, -mean, -least))
    for row in order[least[order] > 0][:MOST_IMAGES]:
        rank = int(first.rank[row])
        yield WrongImage(
            method,
            fold,
            first.image[row],
            first.group[row],
            rank,
            predicted=rank + int(errors[(len(runs) - 1) // 2, row]),
            least_error=int(least[row]),
            mean_error=float(mean[row]),
            probability=float(probability[row]),
            runs=len(runs),
        )
