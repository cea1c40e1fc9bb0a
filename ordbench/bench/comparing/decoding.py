"""Turns another tool's probabilities, logits and scores into ranks, and scores its runs."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from ordbench.bench.comparing.column_names import metric_name
from ordbench.bench.comparing.options import CompareOptions
from ordbench.bench.results.more_scores import asked_metric
from ordbench.errors import InputError, some
from ordbench.reports.analysis.rescoring import best_rule, refitted
from ordbench.reports.results import Run, Scored, Task
from ordbench.scoring.decoders import Decoder
from ordbench.scoring.metrics import METRICS, score_all
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer

UNDECODED = -1
"""Stands in for the predicted rank of a run that has only probabilities or scores."""
SUM_TOLERANCE = 0.02
"""Probabilities may have been rounded to two decimals."""


def metrics(asked: object, num_ranks: int, has_probs: bool) -> tuple[str, dict[str, Scorer]]:
    """Name the tested metric, and list those that these predictions allow."""
    written = metric_name(asked) if isinstance(asked, str) else asked
    chosen = asked_metric(written, "--metric", [num_ranks])
    every = METRICS | {chosen.name: chosen.scorer}
    return chosen.name, {n: m for n, m in every.items() if has_probs or not m.needs_probabilities}


def are_probabilities(values: Floats) -> NDArray[np.bool_]:
    """Check each of (N, K) rows."""
    with np.errstate(invalid="ignore"):
        return np.asarray((values >= 0).all(1) & (abs(values.sum(1) - 1) < SUM_TOLERANCE))


def log_probabilities(values: Floats, are_logits: bool) -> Floats:
    """Turn logits, or probabilities that may be rounded, into log-probabilities."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if are_logits:
            return np.asarray(log_softmax(values, axis=1))
        return np.log(values / values.sum(1, keepdims=True))


def are_scores(values: Floats, method: str, options: CompareOptions) -> bool:
    """Say whether the caller has declared these scores. `scores=True` leaves whole ranks alone."""
    if options.scores is True:
        return bool((values != values.round()).any())
    return method in options.scores


def has_outputs(predictions: Predictions | None) -> bool:
    """Say whether there is anything for a decoder to work on."""
    if predictions is None:
        return False
    return predictions.log_probs is not None or predictions.score is not None


def scored(task: Task, metric: str, scorers: Mapping[str, Scorer], asked: str | None) -> Task:
    """Score a task's runs. One rule decodes those without ranks, or all if it is `asked` for.

    A rule is fitted on validation alone. Unless every run with outputs has that, none is fitted.
    """
    decodable = [
        (method.name, run)
        for method in task.methods
        for run in method.runs
        if has_outputs(run.predictions("test"))
    ]
    lacking = [name for name, run in decodable if not has_outputs(run.predictions("val"))]
    if asked and not decodable:
        raise InputError("--decoder needs probabilities or scores, and no method has any.")
    task = replace(task, has_validation=bool(decodable) and not lacking)
    rule = _rule(task, scorers[metric], asked, list(dict.fromkeys(lacking)))
    methods = [
        replace(m, runs=[_scored(m.name, run, rule, bool(asked), scorers) for run in m.runs])
        for m in task.methods
    ]
    # A grid holds the same runs as its cells do.
    pairs = zip(task.methods, methods, strict=True)
    anew = {id(a): b for old, new in pairs for a, b in zip(old.runs, new.runs, strict=True)}
    grids = [replace(grid, runs=[anew[id(run)] for run in grid.runs]) for grid in task.factorial]
    data = list(task.data)
    is_used = any(run.decoder.rule == rule for method in methods for run in method.runs)
    if is_used and asked in (None, "auto") and rule != scorers[metric].best_rule:
        data.append(
            f"The {rule} rule turns probabilities into ranks. The {scorers[metric].best_rule} rule "
            f"suits {metric} better, but needs the validation predictions of every model, as it "
            "must not be fitted on the test images. --decoder chooses another rule."
        )
    return replace(task, methods=methods, factorial=grids, data=data)


def _rule(task: Task, metric: Scorer, asked: str | None, lacking: list[str]) -> str:
    if asked == "kappa" and lacking:
        raise InputError(
            f"--decoder: the kappa rule is fitted on validation and never on the test images, but "
            f"there are no validation predictions of {some(lacking)}. Give them by --val and "
            "--val-truth, or as a table's rows whose split is val. The mean rule needs none."
        )
    if asked not in (None, "auto"):
        return str(asked)
    rule = best_rule(task, metric)
    return rule if task.has_validation else rule.removeprefix("balanced ")


def _scored(method: str, run: Run, rule: str, for_all: bool, scorers: Mapping[str, Scorer]) -> Run:
    if (given := run.predictions("test")) is None:
        return run
    decoder = Decoder()
    if (for_all or (given.predicted < 0).any()) and Decoder(rule=rule).applies_to(given):
        decoder = refitted(run, rule, run.predictions("val"))
    if _are_the_same(run.predictions("val"), given):
        raise InputError(
            f"the validation outputs of {method} are its test outputs, so decoders and thresholds "
            "would be fitted on the test truth. Give those of other images, or none."
        )
    if given.score is not None and not decoder.applies_to(given):
        _require_rank_scale(method, given.score, given.num_ranks)

    def predictions(split: Scored) -> Predictions | None:
        saved = run.predictions(split)
        return saved and decoder(_rounded(saved))

    val, test = predictions("val"), decoder(_rounded(given))
    if val and (val.predicted < 0).any():
        raise InputError(
            f"{method} has its own predicted ranks on test, but not on validation. Give those too, "
            "or let --decoder choose the rule for both."
        )
    return replace(
        run,
        val=score_all(val, scorers) if val else {},
        test=score_all(test, scorers),
        collapsed=test.collapsed,
        decoder=decoder,
        predictions=predictions,
    )


def _rounded(p: Predictions) -> Predictions:
    """Give a regression its own ranks: its scores, rounded and cut off at the scale's ends."""
    if p.score is None:
        return p
    return replace(p, predicted=p.score.round().clip(0, p.num_ranks - 1).astype(np.int64))


def _require_rank_scale(method: str, scores: NDArray[np.floating], num_ranks: int) -> None:
    if np.mean((scores < -1) | (scores > num_ranks)) > 0.5:
        raise InputError(
            f"the scores of {method} run from {scores.min():.3g} to {scores.max():.3g}, so they "
            f"cannot be rounded to {num_ranks} ranks. Put them on the ranks' scale, or give "
            "validation predictions and --decoder kappa."
        )


def _are_the_same(val: Predictions | None, test: Predictions) -> bool:
    """Say whether two splits have the same outputs, in any order. Constant ones prove nothing."""
    if val is None or not (has_outputs(val) and has_outputs(test)):
        return False
    a, b = (np.asarray(p.score if p.log_probs is None else p.log_probs) for p in (val, test))
    return bool((b != b[0]).any()) and np.array_equal(np.sort(a, None), np.sort(b, None))
