"""Reads each final run's predictions once, and keeps the few numbers that a report shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordbench.reports.analysis import rescoring
from ordbench.reports.analysis.intervals import Intervals, OneTestSet, mean_intervals
from ordbench.reports.analysis.outcomes import OutcomeReader, RunOutcomes, Side, digest
from ordbench.reports.results import Method, Question, Run, Scores, Task
from ordbench.scoring.confusion import confusion_matrix
from ordbench.scoring.decoders import DECODERS, OWN, recognised_rule
from ordbench.scoring.ensembles import averaged, fit_ensemble
from ordbench.scoring.metrics import HEADLINE_METRICS, calibration_bins, score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats
from ordbench.scoring.temperature import fit_temperature, scaled

# The variants of derived.csv: each decoder's rule, and the five below.
RULES = (*DECODERS, "kappa")
AUTO = "auto"
"""The variant in which each metric is scored under the rule that is best for it."""
ENSEMBLE = "ensemble"
CONFORMAL = "conformal"
ERROR_AUC = "doubt"
TEMPERATURE = "temperature"

CALIBRATION_METRICS = ("nll", "ece", "rps")
KEPT_FRACTIONS = np.linspace(0.1, 1, 19)


@dataclass(frozen=True)
class Diagnostics:
    """What a report shows of one method's predictions, beyond their scores."""

    rule: str
    """What turned the runs' outputs into ranks. It is empty if only the ranks are known."""
    intervals: Intervals
    derived: Mapping[str, Sequence[Run]]
    """Copies of the runs with other scores, by the `variant` of derived.csv.

    There are none if a run has no test predictions, as the others' mean would flatter the method.
    """
    ensemble_rule: str
    confusion: Floats | None
    """(K, K) counts over all runs, with one row per true rank."""
    calibration: Floats | None
    """The sum over all runs of `calibration_bins`."""
    scaled_calibration: Floats | None
    """As `calibration`, after temperature scaling."""
    risk: Floats | None
    """The mean over runs of the MAE among the surest images, at each of KEPT_FRACTIONS."""


@dataclass(frozen=True)
class _ReadRun:
    """What is kept of one run until the other runs of its method are read."""

    run: Run
    val: Predictions | None
    test: Predictions
    outcomes: RunOutcomes
    variants: Mapping[str, Run]
    calibration: Floats | None
    scaled_calibration: Floats | None
    risk: Floats | None


def diagnose(
    task: Task, question: Question, method: Method, reader: OutcomeReader
) -> tuple[Diagnostics, Side]:
    """Compute a method's diagnostics, and from the same reading its side of the comparisons."""
    runs: list[_ReadRun] = []
    derived: dict[str, list[Run]] = defaultdict(list)
    rules = []
    ensemble_rule = ""
    for fold in task.folds:
        in_fold = [
            _read(task, question, run, test, reader)
            for run in method.headline
            if run.fold == fold and (test := run.predictions("test"))
        ]
        runs += in_fold
        for read in in_fold:
            for name, variant in read.variants.items():
                derived[name].append(variant)
        if in_fold:
            rules.append(_rule(method, in_fold))
        if _can_be_joined(in_fold):
            ensemble, ensemble_rule = _ensemble(in_fold, question)
            derived[ENSEMBLE].append(ensemble)
    has_one_scale = len({read.test.num_ranks for read in runs}) == 1
    risks = [read.risk for read in runs if read.risk is not None]
    diagnostics = Diagnostics(
        rule=" or ".join(dict.fromkeys(rules)),
        intervals=mean_intervals(task, question, method, _one_test_set(method, runs, reader)),
        derived=dict(derived) if all(run.test for run in method.headline) else {},
        ensemble_rule=ensemble_rule,
        confusion=_sum(confusion_matrix(read.test) for read in runs) if has_one_scale else None,
        calibration=_sum(read.calibration for read in runs),
        scaled_calibration=_sum(read.scaled_calibration for read in runs),
        risk=np.mean(risks, 0) if risks else None,
    )
    outcomes = {(read.run.fold, read.run.replicate): read.outcomes for read in runs}
    return diagnostics, reader.side(method, outcomes, diagnostics.rule)


def decoder_metric(question: Question) -> str:
    """Choose the metric that compares decoders: the tested one, if a decoder can change it."""
    metric = question.scorers.get(question.metric)
    is_of_ranks = metric and metric.can_run and not metric.needs_probabilities
    return question.metric if is_of_ranks else HEADLINE_METRICS[0]


def _read(
    task: Task, question: Question, run: Run, test: Predictions, reader: OutcomeReader
) -> _ReadRun:
    val = run.predictions("val")
    outcomes = reader.read(run, val, test)
    variants = dict(_decoded_again(task, question, run, val, test))
    if test.variance is not None:
        variants[ERROR_AUC] = replace(run, val={}, test=rescoring.score_error_detection(test))
    if val:
        inside = rescoring.rank_intervals(val, test, question.coverage)
        scores = rescoring.score_intervals(inside, test.rank)
        variants[CONFORMAL] = replace(run, val={}, test=scores)
    calibration = scaled_calibration = risk = None
    if test.probs is not None:
        calibration = calibration_bins(test)
        risk = _risk(test, test.probs)
        if val and val.log_probs is not None:
            temperature = fit_temperature(val)
            after = scaled(test, temperature)
            scores = {TEMPERATURE: temperature} | score_all(after, CALIBRATION_METRICS)
            variants[TEMPERATURE] = replace(run, val={}, test=scores)
            scaled_calibration = calibration_bins(after)
    val, test = val and _without_ids(val), _without_ids(test)
    return _ReadRun(run, val, test, outcomes, variants, calibration, scaled_calibration, risk)


def _decoded_again(
    task: Task, question: Question, run: Run, val: Predictions | None, test: Predictions
) -> Iterator[tuple[str, Run]]:
    """Score a run under each rule that applies to it, and then each metric under its best rule."""
    shown = decoder_metric(question)
    metrics = {name: question.scorers[name] for name in (shown, *HEADLINE_METRICS)}
    best = {name: rescoring.best_rule(task, metric) for name, metric in metrics.items()}
    scores: dict[str, Scores] = {}
    for rule in dict.fromkeys((*RULES, *best.values())):
        decode = rescoring.refitted(run, rule, val)
        if decode.applies_to(test) and (rule != "kappa" or task.has_validation):
            scores[rule] = score_all(decode(test), metrics)
            on_val = score_all(decode(val), {shown: metrics[shown]}) if val else {}
            yield rule, replace(run, val=on_val, test=scores[rule])
    if scores:
        each = {name: scores.get(rule, run.test).get(name) for name, rule in best.items()}
        yield AUTO, replace(run, val={}, test=each)


def _risk(test: Predictions, probs: Floats) -> Floats:
    """Return the MAE of the images with the least expected error, for each of KEPT_FRACTIONS."""
    expected = sum(p * np.abs(rank - test.predicted) for rank, p in enumerate(probs.T))
    errors = np.abs(test.rank - test.predicted)[np.argsort(expected)]
    kept = np.ceil(np.round(KEPT_FRACTIONS * len(errors), 9)).astype(int)
    return errors.cumsum()[kept - 1] / kept


def _without_ids(p: Predictions) -> Predictions:
    """Put numbers in place of the text ids, which would take most of the memory."""
    return replace(p, image=p.rank, group=p.rank)


def _rule(method: Method, members: Sequence[_ReadRun]) -> str:
    """Name the rule of a fold's runs. A plug-in's or another tool's shows in their outputs."""
    recipe = members[0].run.recipe
    if recipe and (recipe.built_in_rule or recipe.shared_rule != OWN):
        return recipe.rule
    if (rule := members[0].run.decoder.rule) != OWN:  # `compare` has decoded them.
        return rule
    if (found := recognised_rule([member.test for member in members])) != OWN:
        return found
    if recipe:
        return recipe.rule
    return "" if members[0].test.log_probs is None else f"{method.name}'s own"


def _one_test_set(
    method: Method, runs: Sequence[_ReadRun], reader: OutcomeReader
) -> OneTestSet | None:
    outcomes = [read.outcomes.reported for read in runs]
    test_sets = {outcome.images for outcome in outcomes}
    if len(runs) < len(method.headline) or len(test_sets) != 1:
        return None
    groups = reader.group_numbers.get(test_sets.pop())
    return None if groups is None else OneTestSet([read.test for read in runs], outcomes, groups)


def _can_be_joined(members: Sequence[_ReadRun]) -> bool:
    """Say whether there are several runs, all scored on the same images."""
    test_sets = {member.outcomes.reported.images for member in members}
    val_sets = {digest(member.val.rank) for member in members if member.val}
    return len(members) > 1 and len(test_sets) == 1 and len(val_sets) <= 1


def _ensemble(members: Sequence[_ReadRun], question: Question) -> tuple[Run, str]:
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


def _sum(arrays: Iterable[Floats | None]) -> Floats | None:
    present = [array for array in arrays if array is not None]
    return np.sum(present, 0) if present else None
