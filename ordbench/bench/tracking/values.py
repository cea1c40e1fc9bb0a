"""A trial's records as MLflow's tags, parameters and metrics."""

import hashlib
import json
import math
import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Metric, Param, RunTag

from ordbench.bench.store import Epoch, History, Placed, Result
from ordbench.bench.store.plan import PlannedData
from ordbench.bench.store.records import Scores
from ordbench.settings import describe_setting, describe_value

TRIAL = "ordbench.trial"
ROLE = "ordbench.role"
LOSS = "epoch/loss"
LONGEST_NAME = 250
LONGEST_TEXT = 5000


def shortened(text: str, most: int = LONGEST_NAME) -> str:
    """Cut the middle of a text that MLflow would refuse, as names often differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def short_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]


def tags(placed: Placed, state: str, reason: str, role: str) -> dict[str, str]:
    """Tag a trial's run. Its `role` is `headline`, `grid` or `search`."""
    average_over = f"{placed.task} / {placed.method} / {role}"
    if role != "headline":
        average_over += f" / {describe_setting(placed.varied)}"
    texts = {
        TRIAL: placed.trial.id,
        "ordbench.task": placed.task,
        "ordbench.method": placed.method,
        "ordbench.group": f"{placed.task} / {placed.method}",
        "ordbench.stage": "final" if placed.trial.final else "search",
        "ordbench.state": state,
        "ordbench.reason": reason[:1000],
        ROLE: role,
        "ordbench.average_over": average_over,
    }
    named = {"mlflow.runName": shortened(placed.title)}
    return named | {key: shortened(text, LONGEST_TEXT) for key, text in texts.items()}


def changed_tags(wanted: dict[str, str], present: dict[str, str]) -> list[RunTag]:
    return [RunTag(key, text) for key, text in wanted.items() if present.get(key) != text]


def dataset_input(digest: str, data: PlannedData) -> DatasetInput:
    name = shortened(re.split(r"[/\\]", data.path.rstrip("/"))[-1])
    kind = "external" if "://" in data.path else "local"
    return DatasetInput(Dataset(name, digest[:12], kind, json.dumps({"uri": data.path})), [])


def curves(epoch: Epoch) -> list[Metric]:
    """Name an epoch's values apart from the final scores, as MLflow shows a metric's last value."""
    training = _metrics("epoch/", {"loss": epoch.loss, "lr": epoch.lr}, epoch.time, epoch.number)
    training += _metrics("epoch/loss_", epoch.terms, epoch.time, epoch.number)
    return training + _metrics("epoch/val_", epoch.val, epoch.time, epoch.number)


def mean_curves(histories: Sequence[History], metric: str) -> list[Metric]:
    """Average the loss and a validation score over runs, at the epochs where all of them have it.

    A mean over fewer runs would jump where one of them stopped early.
    """
    points = []
    for epochs in zip(*(history.epochs for history in histories), strict=False):
        if len({epoch.stage for epoch in epochs}) > 1:  # Their losses are not the same quantity.
            continue
        means = {
            "loss": _mean([epoch.loss for epoch in epochs]),
            f"val_{metric}": _mean([epoch.val.get(metric) for epoch in epochs]),
        }
        points += _metrics("mean/", means, 0, epochs[0].number)
    return points


def _mean(numbers: Sequence[float | None]) -> float | None:
    finite = [number for number in numbers if number is not None and math.isfinite(number)]
    return fmean(finite) if len(finite) == len(numbers) else None


def scores(result: Result) -> list[Metric]:
    cost: Scores = {"best_epoch": result.epoch, "seconds": result.seconds}
    cost["peak_megabytes"] = result.peak_megabytes
    return [
        *_metrics("val_", result.val, result.finished),
        *_metrics("test_", result.test, result.finished),
        *_metrics("", cost, result.finished),
    ]


def params(placed: Placed) -> list[Param]:
    trial = placed.trial
    values: dict[str, Any] = {
        "seed": trial.seed,
        "fold": trial.fold,
        "data.digest": trial.dataset,
        "data.read": trial.read,
        "data.share": trial.share,
        "data.views": trial.views,
        "select.metric": trial.metric,
        "select.decoder": trial.decoder,
        "head.name": trial.head,
        "backbone.name": trial.backbone,
    }
    if trial.feature_method:
        values["feature_method.name"] = trial.feature_method
    for kind, plugin in trial.plugins.items():
        values[f"{kind}.source_digest"] = plugin.digest
    for section, options in trial.options.items():
        values |= {f"{section}.{key}": value for key, value in options.items()}
    if isinstance(loss := values.get("head.loss"), dict):
        values |= {f"head.loss.{key}": value for key, value in loss.items() if key != "name"}
        values["head.loss"] = loss.get("name", loss)
    return [
        Param(key[:LONGEST_NAME], shortened(describe_value(value), LONGEST_TEXT))
        for key, value in values.items()
    ]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _metrics(prefix: str, values: Scores, seconds: float, step: int = 0) -> list[Metric]:
    """Make metrics with the store's timestamps, so that MLflow keeps a repeated value only once."""
    return [
        Metric((prefix + name)[:LONGEST_NAME], value, milliseconds(seconds), step)
        for name, value in values.items()
        if value is not None
    ]
