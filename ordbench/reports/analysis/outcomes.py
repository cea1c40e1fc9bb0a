"""What the tests need of each final run: its score, and that score with groups resampled."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis import rescoring
from ordbench.reports.results import Label, Method, Question, Run, Task
from ordbench.scoring.metrics import score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats

RunKey = tuple[Label, Label]
"""A run's fold and replicate, by which it is paired with another method's run."""


@dataclass(frozen=True)
class Outcome:
    """One run's result in the tested metric. Without test predictions, it has only its score."""

    score: float | None
    images: bytes = b""
    """A hash of the images' ids, groups and true ranks."""
    answers: bytes = b""
    """A hash of the predicted ranks or the probabilities, whichever the metric scores."""
    groups: int = 0
    resampled: Floats = field(default_factory=lambda: np.zeros(0))
    """The metric's jackknife or bootstrap values. A test over folds needs none."""


@dataclass(frozen=True)
class Side:
    """One side of a comparison: the outcomes of a method's final runs."""

    reported: Mapping[RunKey, Outcome]
    shared: Mapping[RunKey, Outcome]
    """The same runs, decoded by the rule that is best for the tested metric."""
    rule: str
    is_complete: bool
    """Whether all its planned runs have a score."""
    is_decodable: bool
    """Whether its runs could be decoded and scored again, so that `shared` holds."""


@dataclass(frozen=True)
class RunOutcomes:
    """One run's part of a `Side`."""

    reported: Outcome
    shared: Outcome
    is_decodable: bool


class OutcomeReader:
    """Computes the outcomes of one task's runs, and collects the true ranks of its test images."""

    def __init__(self, task: Task, question: Question) -> None:
        self._task = task
        self._question = question
        self.group_numbers: dict[bytes, NDArray[np.intp]] = {}
        """By `Outcome.images`, for a task with one split."""
        self._folds_seen: set[Label] = set()
        self.true_ranks: dict[object, int] = {}

    def read(self, run: Run, val: Predictions | None, test: Predictions) -> RunOutcomes:
        if run.fold not in self._folds_seen:
            self._folds_seen.add(run.fold)
            self.true_ranks.update(zip(test.image.tolist(), test.rank.tolist(), strict=True))
        name = self._question.metric
        metric = self._question.scorers[name]
        images = digest(test.image, test.group, test.rank)
        if not self._task.is_folded and images not in self.group_numbers:
            self.group_numbers[images] = test.group_numbers  # Sorting text takes longest of all.
        reported = self._outcome(run.test.get(name), images, test, run.resampled(name))
        has_outputs = test.log_probs is not None or test.score is not None
        if not metric.needs_probabilities:
            again = rescoring.refitted(run, rescoring.best_rule(self._task, metric), val)(test)
            if not np.array_equal(again.predicted, test.predicted):
                shared = self._outcome(score_all(again, {name: metric})[name], images, again)
                return RunOutcomes(reported, shared, has_outputs and metric.can_run)
        return RunOutcomes(reported, reported, has_outputs)

    def side(self, method: Method, runs: Mapping[RunKey, RunOutcomes], rule: str) -> Side:
        """Join the `runs` that were read with the bare scores of the method's other final runs."""
        metric = self._question.metric
        bare = {(run.fold, run.replicate): Outcome(run.test.get(metric)) for run in method.headline}
        return Side(
            reported=bare | {key: run.reported for key, run in runs.items()},
            shared={key: run.shared for key, run in runs.items()},
            rule=rule,
            is_complete=self._task.has_all_scores(method.headline, metric),
            is_decodable=bool(runs) and all(run.is_decodable for run in runs.values()),
        )

    def _outcome(
        self, score: float | None, images: bytes, test: Predictions, resampled: Floats | None = None
    ) -> Outcome:
        metric = self._question.scorers[self._question.metric]
        if metric.needs_probabilities and test.log_probs is None:
            return Outcome(score, images)
        answers = digest(*metric.outputs_used(test))
        if self._task.is_folded:
            return Outcome(score, images, answers)
        groups = self.group_numbers[images]
        if resampled is None:
            resampled = metric.resampled(replace(test, group=groups))
        return Outcome(score, images, answers, int(groups.max()) + 1, resampled)


def digest(*arrays: NDArray[Any]) -> bytes:
    hasher = hashlib.sha256()
    for array in arrays:
        is_text = array.dtype == object
        hasher.update("\0".join(array.tolist()).encode() if is_text else array.tobytes())
    return hasher.digest()
