"""Proposes a search's next point from the earlier ones alone. Only this module imports Optuna.

Each proposal gets a new study, since a lasting one would depend on the order in which trials end.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna import distributions
from optuna.trial import TrialState

from ordbench.bench.planning.ranges import Range

Space = Mapping[str, Range]
Point = tuple[int, dict[str, Any]]
"""The index of a space, and a value for each of its keys."""
_BRANCH = "branch"


def propose(
    spaces: Sequence[Space], earlier: Sequence[tuple[Point, float | None]], seed: int
) -> Point:
    """Propose a point by TPE. A higher score is better, and one that is not finite is worst.

    TPE keeps away from the points that have no score yet, or a wave would repeat one point.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sampler = optuna.samplers.TPESampler(
            seed=seed % 2**32, n_startup_trials=1, multivariate=False, constant_liar=True
        )
    study = optuna.create_study(direction="maximize", sampler=sampler)
    study.add_trials(_as_optuna_trial(spaces, point, score) for point, score in earlier)
    trial = study.ask()
    branch = trial.suggest_categorical(_BRANCH, range(len(spaces)))
    return branch, {key: _suggest(trial, key, span) for key, span in spaces[branch].items()}


def _name(key: str, span: Range) -> str:
    """Name a parameter by its key and range, since Optuna refuses two ranges under one name."""
    return f"{key} {span}"


def _suggest(trial: optuna.Trial, key: str, span: Range) -> Any:
    name = _name(key, span)
    if span.kind == "choice":  # By index, as a choice may be a mapping.
        return span.values[trial.suggest_categorical(name, range(len(span.values)))]
    low, high = span.values
    if span.is_whole:
        return trial.suggest_int(name, low, high, log=span.is_log)
    return span.rounded(trial.suggest_float(name, low, high, log=span.is_log))


def _distribution(span: Range) -> distributions.BaseDistribution:
    if span.kind == "choice":
        return distributions.CategoricalDistribution(range(len(span.values)))
    kind = distributions.IntDistribution if span.is_whole else distributions.FloatDistribution
    return kind(span.values[0], span.values[1], log=span.is_log)


def _as_optuna_trial(
    spaces: Sequence[Space], point: Point, score: float | None
) -> optuna.trial.FrozenTrial:
    branch, values = point
    params: dict[str, Any] = {_BRANCH: branch}
    ranges: dict[str, distributions.BaseDistribution] = {
        _BRANCH: distributions.CategoricalDistribution(range(len(spaces)))
    }
    for key, span in spaces[branch].items():
        name = _name(key, span)
        value = values[key]
        params[name] = span.values.index(value) if span.kind == "choice" else value
        ranges[name] = _distribution(span)
    if score is not None and math.isfinite(score):
        return optuna.trial.create_trial(params=params, distributions=ranges, value=score)
    # TPE ranks a pruned trial last and so avoids its neighbours, but would ignore a failed one.
    state = TrialState.RUNNING if score is None else TrialState.PRUNED
    return optuna.trial.create_trial(params=params, distributions=ranges, state=state)
