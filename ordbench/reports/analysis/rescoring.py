"""Scores saved predictions again: with another decoder, as the floor, or as rank intervals."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ordbench.reports.results import Question, Results, Run, Scored, Scores, Task
from ordbench.reports.stats import conformal
from ordbench.scoring.auc import auc
from ordbench.scoring.decoders import Decoder, decoded, rank_frequencies, rule_for
from ordbench.scoring.metrics import score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer


def best_rule(task: Task, metric: Scorer) -> str:
    """Name the `auto` rule. `kappa` is fitted on validation, so without that it is the mean."""
    rule = rule_for("auto", metric)
    return "mean" if rule == "kappa" and not task.has_validation else rule


def refitted(run: Run, rule: str, val: Predictions | None) -> Decoder:
    """Fit a rule to a finished run. Validation's rank frequencies stand in for training's."""
    if rule == run.decoder.rule:
        return run.decoder
    if val is None:
        return Decoder(rule=rule)
    sampling = run.recipe.sampling[-1:] if run.recipe else ()
    is_weighted = run.recipe and run.recipe.options["train"].get("class_weights")
    is_balanced = is_weighted or {"balanced", "every_rank"}.intersection(sampling)
    if rule.startswith("balanced") and not is_balanced:
        return Decoder(rule=rule, frequencies=rank_frequencies(val.rank, val.num_ranks))
    return Decoder(rule=rule).fitted(val)


def with_decoder(results: Results, decoder: str) -> Results:
    """Score every final run again. Epochs and settings stay as they were chosen."""
    scorers = results.question.scorers
    rule = rule_for(decoder, scorers[results.question.metric])

    def rescored(run: Run) -> Run:
        val = run.predictions("val")
        decode = refitted(run, rule, val)
        if val is None or run.recipe is None or not decode.applies_to(val):
            return run

        def predictions(split: Scored) -> Predictions | None:
            saved = run.predictions(split)
            return saved and decode(saved)

        test = predictions("test")
        return replace(
            run,
            val=score_all(decode(val), scorers),
            test=score_all(test, scorers) if test else {},
            collapsed=test is not None and test.collapsed,
            predictions=predictions,
            resampled=lambda metric: None,
            decoder=decode,
            recipe=replace(run.recipe, shared_rule=rule),
        )

    if all(task.shared_rule == rule for task in results.tasks):
        return replace(results, question=replace(results.question, decoder=None))
    return replace(results.with_runs(rescored), question=replace(results.question, decoder=rule))


def floor_runs(task: Task, question: Question) -> list[Run]:
    """Score a constant prediction in each fold, unless the task has trained the `constant` head.

    It predicts from the validation images' ranks, as a store lacks those of the training images.
    """
    if any(m.is_floor and m.finished(fold) for m in task.methods for fold in task.folds):
        return []
    floor = []
    for fold in task.folds:
        run = next((run for method in task.methods for run in method.finished(fold)), None)
        if run and (test := run.predictions("test")):
            val = run.predictions("val")
            on_val = score_all(constant(val, val), question.scorers) if val else {}
            on_test = score_all(constant(val or test, test), question.scorers)
            floor.append(Run("", 0, fold, 0, {}, "done", val=on_val, test=on_test))
    return floor


def constant(known: Predictions, scored: Predictions) -> Predictions:
    """Predict the rank frequencies of `known`, and its commonest rank, for all of `scored`."""
    counts = np.maximum(np.bincount(known.rank, minlength=known.num_ranks), 1e-6)
    log_probs = np.tile(np.log(counts / counts.sum()), (len(scored.rank), 1))
    return decoded(replace(scored, log_probs=log_probs, score=None, variance=None), "mode")


def rank_intervals(val: Predictions, test: Predictions, coverage: float) -> NDArray[np.bool_]:
    """Mark the (N, K) ranks in each test image's interval, with the width set on validation."""
    return within(test, interval_threshold(val, coverage))


def interval_threshold(val: Predictions, coverage: float) -> float:
    """Set the width of the rank intervals on validation, for the given coverage."""
    return conformal.threshold(_nonconformity(val)[np.arange(len(val.rank)), val.rank], coverage)


def within(predictions: Predictions, threshold: float) -> NDArray[np.bool_]:
    """Mark the (N, K) ranks that lie in each image's interval."""
    return _nonconformity(predictions) <= threshold


def _nonconformity(p: Predictions) -> Floats:
    """Measure how far each image's interval has to grow to include each rank, as (N, K)."""
    ranks = np.arange(p.num_ranks)[:, None]  # With ranks as rows, NumPy's inner loops are long.
    if p.probs is None:
        return np.abs(ranks - p.predicted).T.astype(np.float64)
    # The decoded rank need not be the likeliest, but an interval always holds it.
    likeliest = p.probs.argmax(1)
    low, high = np.minimum(p.predicted, likeliest), np.maximum(p.predicted, likeliest)
    return (conformal.mass_before(p.probs).T * ((ranks < low) | (ranks > high))).T


def score_intervals(inside: NDArray[np.bool_], rank: NDArray[np.int64]) -> Scores:
    covered = inside[np.arange(len(rank)), rank]
    counts = np.bincount(rank)
    by_rank = np.bincount(rank, covered)[counts > 0] / counts[counts > 0]
    return {
        "coverage": float(covered.mean()),
        "width": float(inside.sum() / len(rank)),
        "least_coverage": float(by_rank.min()),
    }


def score_error_detection(p: Predictions) -> Scores:
    """Score how well a high variance, or a low probability, finds wrong predictions, as an AUC."""
    assert p.variance is not None
    wrong = p.rank != p.predicted
    scores = {"auc_variance": auc(p.variance, wrong)}
    if p.probs is not None:
        scores["auc_probability"] = auc(-p.probs[np.arange(len(wrong)), p.predicted], wrong)
    return scores
