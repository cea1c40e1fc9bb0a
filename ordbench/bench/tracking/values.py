"""A trial's records as MLflow's tags, parameters and metrics."""

import json
import re
from typing import Any

from mlflow.entities import Dataset, DatasetInput, Metric, Param

from ordbench.bench.store import Epoch, Placed, Result
from ordbench.bench.store.plan import PlannedData
from ordbench.bench.store.records import Scores
from ordbench.settings import describe_setting, describe_value

TRIAL, ROLE, LOSS = "ordbench.trial", "ordbench.role", "epoch/loss"
LONGEST_NAME, LONGEST_TEXT = 250, 5000


def fitted(text: str, most: int = LONGEST_NAME) -> str:
    """Cut the middle of a text that MLflow would refuse, as names often differ at their ends."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def tags(placed: Placed, state: str, reason: str, role: str = "headline") -> dict[str, str]:
    """Tag a trial's run. Its `role` is `headline`, `grid` or `search`."""
    alike = [placed.task, placed.method, role]
    alike += [] if role == "headline" else [describe_setting(placed.varied)]
    texts = {
        TRIAL: placed.trial.id,
        "ordbench.task": placed.task,
        "ordbench.method": placed.method,
        "ordbench.group": f"{placed.task} / {placed.method}",
        "ordbench.stage": "final" if placed.trial.final else "search",
        "ordbench.state": state,
        "ordbench.reason": reason[:1000],
        ROLE: role,
        "ordbench.average_over": " / ".join(alike),
    }
    named = {"mlflow.runName": fitted(placed.title)}
    return named | {key: fitted(text, LONGEST_TEXT) for key, text in texts.items()}


def dataset_input(digest: str, data: PlannedData) -> DatasetInput:
    name = fitted(re.split(r"[/\\]", data.path.rstrip("/"))[-1])
    kind = "external" if "://" in data.path else "local"
    return DatasetInput(Dataset(name, digest[:12], kind, json.dumps({"uri": data.path})), [])


def curves(epoch: Epoch) -> list[Metric]:
    """Name an epoch's values apart from the final scores, as MLflow shows a metric's last value."""
    training = _metrics("epoch/", {"loss": epoch.loss, "lr": epoch.lr}, epoch.time, epoch.number)
    training += _metrics("epoch/loss_", epoch.terms, epoch.time, epoch.number)
    return training + _metrics("epoch/val_", epoch.val, epoch.time, epoch.number)


def scores(result: Result) -> list[Metric]:
    cost: Scores = {"best_epoch": result.epoch, "seconds": result.seconds}
    groups = (("val_", result.val), ("test_", result.test), ("", cost))
    return [m for prefix, group in groups for m in _metrics(prefix, group, result.finished, 0)]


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
        **{f"{kind}.source_digest": plugin.digest for kind, plugin in trial.plugins.items()},
        **{
            f"{s}.{key}": value
            for s, group in trial.options.items()
            for key, value in group.items()
        },
    }
    if isinstance(loss := values.get("head.loss"), dict):
        values |= {f"head.loss.{key}": value for key, value in loss.items() if key != "name"}
        values["head.loss"] = loss.get("name", loss)
    return [
        Param(key[:LONGEST_NAME], fitted(describe_value(value), LONGEST_TEXT))
        for key, value in values.items()
    ]


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def _metrics(prefix: str, values: Scores, seconds: float, step: int) -> list[Metric]:
    """Use the store's timestamps, since MLflow then keeps a repeated value only once."""
    defined = {name: value for name, value in values.items() if value is not None}
    return [
        Metric((prefix + k)[:LONGEST_NAME], v, milliseconds(seconds), step)
        for k, v in defined.items()
    ]
