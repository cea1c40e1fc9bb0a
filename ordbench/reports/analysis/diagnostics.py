"""Reads a method's predictions once, and keeps only what the tests and figures need."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.analysis import rescoring
from ordbench.reports.results import Label, Method, Question, Run, Scores, Task
from ordbench.scoring.confusion import confusion_matrix
from ordbench.scoring.decoders import DECODERS, OWN, recognised_rule
from ordbench.scoring.ensembles import averaged, fit_ensemble
from ordbench.scoring.metrics import HEADLINE_METRICS, calibration_bins, score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats
from ordbench.scoring.temperature import fit_temperature, scaled

ENSEMBLE, CONFORMAL, ERROR_AUC = "ensemble", "conformal", "doubt"
TEMPERATURE = "temperature"
CALIBRATION_METRICS = ("nll", "ece", "rps")
AUTO = "auto"
"""The variant in which each metric is scored under the rule that is best for it."""
RULES = (*DECODERS, "kappa")
KEPT_FRACTIONS = np.linspace(0.1, 1, 19)
LATENT_IMAGES = 300


@dataclass(frozen=True)
class ComparisonInput:
    """What a test needs of one run's test predictions."""

    images: bytes
    """A hash of the images' ids, groups and true ranks."""
    answers: bytes
    """A hash of the predicted ranks or the probabilities, whichever the metric scores."""
    groups: int = 0
    resampled: Floats = field(default_factory=lambda: np.zeros(0))
    """The tested metric's jackknife or bootstrap values. A test over folds needs none."""


@dataclass(frozen=True)
class Outcomes:
    """One side of a comparison: a method's final runs, by fold and replicate."""

    scores: dict[tuple[Label, Label], float | None] = field(default_factory=dict)
    inputs: dict[tuple[Label, Label], ComparisonInput] = field(default_factory=dict)
    is_complete: bool = True
    """Whether all its planned runs have a score."""


@dataclass(frozen=True)
class Diagnostics:
    reported: Outcomes
    shared: Outcomes
    """The same runs, decoded by the rule that is best for the tested metric."""
    rule: str
    """What turned the runs' outputs into ranks. It is empty if only the ranks are known."""
    is_decodable: bool
    """Whether there are probabilities or scores for another rule to decode."""
    derived: Mapping[str, Sequence[Run]]
    """Copies of the runs with other scores, by the `variant` of derived.csv.

    There are none if a run has no test predictions, as the others' mean would flatter the method.
    """
    ensemble_rule: str = ""
    confusion: Floats | None = None
    """(K, K) counts over all runs, with one row per true rank."""
    calibration: Floats | None = None
    """The sum over all runs of `calibration_bins`."""
    risk: Floats | None = None
    """The mean over runs of the MAE among the surest images, at each of KEPT_FRACTIONS."""
    latent: tuple[Run, Predictions] | None = None
    """The first run with a latent and thresholds, and a sample of its test predictions."""
    scaled_calibration: Floats | None = None
    """As `calibration`, after temperature scaling."""


class DiagnosticsReader:
    """Computes the `Diagnostics` of each method of one task."""

    def __init__(self, task: Task, question: Question) -> None:
        self._task, self._question = task, question
        self._groups: dict[bytes, NDArray[Any]] = {}
        self.test_images: dict[Label, Predictions] = {}
        """The first predictions that were read of each fold, for their images and true ranks."""

    def __call__(self, method: Method) -> Diagnostics:
        metric = self._question.metric
        is_complete = self._task.has_all_scores(method.headline, metric)
        by_run = {(run.fold, run.replicate): run.test.get(metric) for run in method.headline}
        reported = Outcomes(by_run, is_complete=is_complete)
        shared = Outcomes(is_complete=is_complete)
        latent = None
        ensemble_rule = ""
        rules: list[str] = []
        derived: dict[str, list[Run]] = defaultdict(list)
        confusions, calibrations, scaled_calibrations, risks, decodable = [], [], [], [], []
        for fold in self._task.folds:
            members: list[_Member] = []
            for run in method.headline:
                if run.fold != fold or (test := run.predictions("test")) is None:
                    continue
                val = run.predictions("val")
                self.test_images.setdefault(fold, test)
                is_scored = self._add_inputs(reported, shared, run, val, test)
                for name, copy in self._derive(run, val, test):
                    derived[name].append(copy)
                confusions.append(confusion_matrix(test))
                has_outputs = test.log_probs is not None or test.score is not None
                decodable.append(has_outputs and is_scored)
                if test.probs is not None:
                    calibrations.append(calibration_bins(test))
                    risks.append(_risk(test, test.probs))
                if test.probs is not None and val and val.log_probs is not None:
                    cooled = scaled(test, temperature := fit_temperature(val))
                    scores = {TEMPERATURE: temperature} | score_all(cooled, CALIBRATION_METRICS)
                    derived[TEMPERATURE].append(replace(run, val={}, test=scores))
                    scaled_calibrations.append(calibration_bins(cooled))
                if latent is None and test.score is not None and "thresholds" in run.learned:
                    latent = run, _latent_sample(test)
                members.append(_Member(run, val and _without_ids(val), _without_ids(test)))
            if members:
                rules.append(_rule(method, members))
            test_sets = {reported.inputs[fold, m.run.replicate].images for m in members}
            val_sets = {_hash(m.val.rank) for m in members if m.val}  # Folds have their own.
            if len(members) > 1 and len(test_sets) == 1 and len(val_sets) <= 1:
                joined, ensemble_rule = _ensemble(members, self._question)
                derived[ENSEMBLE].append(joined)
        same_scale = len({confusion.shape for confusion in confusions}) == 1
        return Diagnostics(
            reported,
            shared,
            " or ".join(dict.fromkeys(rules)),
            bool(decodable) and all(decodable),
            dict(derived) if all(run.test for run in method.headline) else {},
            ensemble_rule,
            np.sum(confusions, 0) if same_scale else None,
            np.sum(calibrations, 0) if calibrations else None,
            np.mean(risks, 0) if risks else None,
            latent,
            np.sum(scaled_calibrations, 0) if scaled_calibrations else None,
        )

    def _add_inputs(
        self,
        reported: Outcomes,
        shared: Outcomes,
        run: Run,
        val: Predictions | None,
        test: Predictions,
    ) -> bool:
        """Add a run to both sides. Say whether it could be scored under the shared rule."""
        key, name = (run.fold, run.replicate), self._question.metric
        metric = self._question.scorers[name]
        reported.inputs[key] = shared.inputs[key] = self._test_input(test, run.resampled(name))
        shared.scores[key] = reported.scores[key]
        if metric.needs_probabilities:
            return True
        again = rescoring.refitted(run, rescoring.best_rule(self._task, metric), val)(test)
        if np.array_equal(again.predicted, test.predicted):
            return True
        shared.inputs[key] = self._test_input(again)
        shared.scores[key] = score_all(again, {name: metric})[name]
        return metric.can_run

    def _test_input(self, test: Predictions, stored: Floats | None = None) -> ComparisonInput:
        metric = self._question.scorers[self._question.metric]
        images = _hash(test.image, test.group, test.rank)
        scored = metric.scored(test)
        lacks_outputs = metric.needs_probabilities and test.log_probs is None
        if lacks_outputs or self._task.is_folded:
            return ComparisonInput(images, b"" if lacks_outputs else _hash(*scored))
        if images not in self._groups:  # Sorting text takes longer than all the rest.
            self._groups[images] = test.group_numbers
        groups = self._groups[images]
        resampled = metric.resampled(replace(test, group=groups)) if stored is None else stored
        return ComparisonInput(images, _hash(*scored), int(groups.max()) + 1, resampled)

    def _derive(
        self, run: Run, val: Predictions | None, test: Predictions
    ) -> Iterable[tuple[str, Run]]:
        shown = decoder_metric(self._question)
        metrics = {name: self._question.scorers[name] for name in (shown, *HEADLINE_METRICS)}
        best = {name: rescoring.best_rule(self._task, metric) for name, metric in metrics.items()}
        scores: dict[str, Scores] = {}
        for rule in dict.fromkeys((*RULES, *best.values())):
            decode = rescoring.refitted(run, rule, val)
            if decode.applies_to(test) and (rule != "kappa" or self._task.has_validation):
                scores[rule] = score_all(decode(test), metrics)
                on_val = score_all(decode(val), {shown: metrics[shown]}) if val else {}
                yield rule, replace(run, val=on_val, test=scores[rule])
        if scores:
            each = {name: scores.get(rule, run.test).get(name) for name, rule in best.items()}
            yield AUTO, replace(run, val={}, test=each)
        if test.variance is not None:
            yield ERROR_AUC, replace(run, val={}, test=rescoring.score_error_detection(test))
        if val is not None:
            inside = rescoring.rank_intervals(val, test, self._question.coverage)
            yield CONFORMAL, replace(run, val={}, test=rescoring.score_intervals(inside, test.rank))


class _Member(NamedTuple):
    run: Run
    val: Predictions | None
    test: Predictions


def _without_ids(p: Predictions) -> Predictions:
    """Put numbers in place of the text ids, which would take most of the memory."""
    return replace(p, image=p.rank, group=p.rank)


def _rule(method: Method, members: Sequence[_Member]) -> str:
    """Name the rule of a fold's runs. A plug-in's or another tool's shows in their outputs."""
    recipe = members[0].run.recipe
    if recipe and (recipe.built_in_rule or recipe.shared_rule != OWN):
        return recipe.rule
    if (found := recognised_rule([member.test for member in members])) != OWN:
        return found
    if recipe:
        return recipe.rule
    return "" if members[0].test.log_probs is None else f"{method.name}'s own"


def _ensemble(members: Sequence[_Member], question: Question) -> tuple[Run, str]:
    """Score a fold's runs as one model, just as `export` would join them. Name its rule too."""
    first = members[0].run
    tests = [member.test for member in members]
    vals = [member.val for member in members if member.val]
    # Only another tool's runs lack validation rows. They have no rule to fit, only to recognise.
    decode = fit_ensemble(
        first.decoder, first.recipe.built_in_rule if first.recipe else "", vals or tests
    )
    joined = averaged(tests)
    rule = decode.rule if decode.applies_to(joined) else "median rank"
    return replace(first, val={}, test=score_all(decode(joined), question.scorers)), rule


def decoder_metric(question: Question) -> str:
    """Choose the metric that compares decoders: the tested one, if a decoder can change it."""
    metric = question.scorers.get(question.metric)
    is_of_ranks = metric and metric.can_run and not metric.needs_probabilities
    return question.metric if is_of_ranks else HEADLINE_METRICS[0]


def _hash(*arrays: NDArray[Any]) -> bytes:
    hasher = hashlib.sha256()
    for array in arrays:
        is_text = array.dtype == object
        hasher.update("\0".join(array.tolist()).encode() if is_text else array.tobytes())
    return hasher.digest()


def _risk(test: Predictions, probs: Floats) -> Floats:
    """Return the MAE of the images with the least expected error, for each of KEPT_FRACTIONS."""
    expected = sum(p * np.abs(rank - test.predicted) for rank, p in enumerate(probs.T))
    errors = np.abs(test.rank - test.predicted)[np.argsort(expected)]
    kept = np.ceil(np.round(KEPT_FRACTIONS * len(errors), 9)).astype(int)
    return errors.cumsum()[kept - 1] / kept


def _latent_sample(test: Predictions) -> Predictions:
    """Sample equally many images of each true rank, spread over its latents and sorted by them."""
    assert test.score is not None
    order = np.lexsort((test.score, test.rank))
    each = max(LATENT_IMAGES // test.num_ranks, 1)
    ranks = [order[test.rank[order] == rank] for rank in range(test.num_ranks)]
    return test.take(np.concatenate([evenly_spaced(rows, each) for rows in ranks]))


def evenly_spaced(rows: NDArray[np.intp], most: int) -> NDArray[np.intp]:
    """Keep at most `most` rows: the middle one of each equal part."""
    return rows if len(rows) <= most else rows[(2 * np.arange(most) + 1) * len(rows) // (2 * most)]
