"""Users' own metrics: their base class, and what a store remembers of one without running it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from ordbench.errors import InputError, SettingError, describe_error, shown, unknown
from ordbench.plugins import Plugin
from ordbench.registry import Component, Located, PluginRegistry, name_and_options, names_code
from ordbench.scoring.auc import AucScorer
from ordbench.scoring.decoders import RULES
from ordbench.scoring.metrics import ANY_AUC, METRICS, built_in_metric
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.scorers import Floats, Scorer
from ordbench.settings import Settings, describe_value


class Metric(ABC):
    """The base of a user's metric, which sets `higher_is_better` and defines `__call__`."""

    higher_is_better: ClassVar[bool]
    needs_probabilities: ClassVar[bool] = False
    """Set it for a metric of the probabilities alone. Heads that give none are then not scored."""
    decoder: ClassVar[str] = "median"
    """The rule that `select.decoder: auto` stands for."""
    revision: ClassVar[int] = 1
    """Part of the id of every trial that it selects for."""

    class Config(Settings):
        """The metric's options in a sweep file."""

    def __init__(self, config: Settings | None = None) -> None:
        self.config: Any = config or self.Config()

    @abstractmethod
    def __call__(
        self, truth: NDArray[np.int64], predicted: NDArray[np.int64], probs: Floats | None
    ) -> float:
        """Score (N,) `predicted` ranks, or (N, K) `probs`. Return NaN where that is undefined."""


METRIC_PLUGINS: PluginRegistry[Metric] = PluginRegistry("metric", {}, base="ordbench:Metric")


class MetricError(InputError):
    """A user's metric has failed."""


@dataclass(frozen=True)
class UserScorer(Scorer):
    """A user's metric. Without its `function`, it still ranks the scores that a store holds."""

    name: str
    function: Metric | None

    @property
    def can_run(self) -> bool:
        return self.function is not None

    def score(self, predictions: Predictions) -> float:
        return self._on_rows(predictions, np.arange(len(predictions.rank)))

    def on_draw(self, predictions: Predictions, rows: NDArray[np.intp]) -> float:
        try:
            return self._on_rows(predictions, rows)
        except MetricError:  # As when the draw lacks a rank that the metric needs.
            return np.nan

    def outputs_used(self, predictions: Predictions) -> list[NDArray[Any]]:
        outputs = (predictions.predicted, predictions.log_probs)
        return [values for values in outputs if values is not None]

    def _on_rows(self, p: Predictions, rows: NDArray[np.intp]) -> float:
        """Call the metric on copies, so that it cannot change the predictions."""
        if self.function is None:
            return np.nan
        probs = None if p.probs is None else p.probs[rows]
        try:
            return float(self.function(p.rank[rows], p.predicted[rows], probs))
        except Exception as error:  # A plug-in may fail in any way.
            raise MetricError(f"the metric {self.name} failed: {describe_error(error)}") from error


class MetricRecord(BaseModel, frozen=True):
    """What a plan records of a user's metric, so that reading its scores runs none of its code."""

    plugin: Plugin | None
    options: dict[str, Any]
    description: str
    higher_is_better: bool
    needs_probabilities: bool
    best_rule: str

    @classmethod
    def of(cls, metric: Component[Metric, Any]) -> Self:
        kind = metric.kind
        if not isinstance(getattr(kind, "higher_is_better", None), bool):
            raise SettingError((), f"{metric.name} has to set higher_is_better to True or False")
        if kind.decoder not in RULES:
            raise SettingError((), f"{metric.name}: {unknown('decoder', kind.decoder, RULES)}")
        summary = (kind.__doc__ or "").strip().partition("\n")[0].removesuffix(".")
        return cls(
            plugin=metric.plugin,
            options=metric.config.model_dump(mode="json"),
            description=summary or "A metric of the user's own",
            higher_is_better=kind.higher_is_better,
            needs_probabilities=bool(kind.needs_probabilities),
            best_rule=kind.decoder,
        )

    def scorer(self, name: str, function: Metric | None = None) -> UserScorer:
        traits = self.model_dump(include={"needs_probabilities", "best_rule"})
        return UserScorer(
            self.description, self.higher_is_better, name, function, smooth=False, **traits
        )


@dataclass(frozen=True)
class ChosenMetric:
    """A metric that a sweep or a flag has named, ready to score."""

    name: str
    """Its name in scores, tables and MLflow."""
    scorer: Scorer
    component: Component[Metric, Any] | None = None
    """None for a built-in metric."""

    @classmethod
    def parse(cls, written: object, locate: Callable[[object], Located] | None = None) -> Self:
        """Find a built-in metric, or load a user's. Raise SettingError for anything else."""
        name, options = name_and_options(written)
        if scorer := built_in_metric(name):
            if options:
                raise SettingError((next(iter(options)),), f"the metric {name} has no options")
            return cls(str(name), scorer)
        try:
            return cls.of(METRIC_PLUGINS.component(written, locate))
        except SettingError as error:
            if names_code(name) or not error.problem.startswith("unknown metric"):
                raise
            raise SettingError((), unknown("metric", name, metric_descriptions())) from None

    @classmethod
    def of(cls, metric: Component[Metric, Any]) -> Self:
        """Name a user's metric by its class and any changed options, as in Recall_rank_2."""
        words = [f"{key}_{describe_value(value)}" for key, value in metric.config.changed().items()]
        name = re.sub(r"[^\w.-]+", "_", "_".join([metric.name, *words]))
        if built_in_metric(name):
            raise SettingError((), f"{shown(name)} is a built-in metric's name. Rename the class")
        return cls(name, MetricRecord.of(metric).scorer(name, metric.kind(metric.config)), metric)

    def require_scale(self, num_ranks: int) -> None:
        if isinstance(self.scorer, AucScorer) and self.scorer.cut >= num_ranks:
            scale = f"but the ranks count from 0 to {num_ranks - 1}"
            raise SettingError((), f"{self.name} needs a rank {self.scorer.cut}, {scale}")


def metric_descriptions() -> dict[str, str]:
    """Describe the built-in metrics, and list the installed plug-ins."""
    better = {True: "higher is better", False: "lower is better"}
    built_in = {
        name: f"{m.description} ({better[m.higher_is_better]})" for name, m in METRICS.items()
    }
    auc = "Area under the ROC curve for rank K or higher, as in auc_2 (higher is better)"
    return built_in | {ANY_AUC: auc} | METRIC_PLUGINS.descriptions()
