"""What a sweep file says under `report`. None of it changes what is trained or chosen."""

from collections.abc import Collection
from typing import Any, Literal

from pydantic import ConfigDict, Field, PositiveFloat, field_validator

from ordbench.errors import SettingError, unknown
from ordbench.scoring.decoders import SharedName
from ordbench.settings import Settings

Pairs = Literal["baseline", "all"]
DEFAULT_MARGIN = 0.01
DEFAULT_SENSITIVITY = 0.9
MetricName = Any
"""A name, or a mapping of a plug-in's name and options. Planning checks it, and stores its name."""


class Names(Settings):
    """What pages, figures and LaTeX call things. The CSV files keep the sweep's own names."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    methods: dict[str, str] = Field(default_factory=dict)
    tasks: dict[str, str] = Field(default_factory=dict)
    metrics: dict[str, str] = Field(default_factory=dict)


class ReportSettings(Settings):
    baseline: str | None = Field(None, coerce_numbers_to_str=True)
    focus: str | None = Field(None, coerce_numbers_to_str=True)
    """The author's own method, which is also compared with each of its rivals."""
    metric: MetricName = None
    """The metric that is tested; by default the selection metric."""
    pairs: Pairs = "baseline"
    """Which methods are compared. A task's comparisons are one family for Holm's correction."""
    margin: PositiveFloat = DEFAULT_MARGIN
    """A difference within this is too small to matter."""
    decoder: SharedName | None = None
    """Decodes the saved outputs again. Epochs and settings stay as they were chosen."""
    coverage: float = Field(0.9, gt=0, lt=1)
    """The coverage that the conformal rank intervals are set for."""
    refer: int | None = None
    """Also judges each method as a test for this rank or higher, counting ranks from 0."""
    sensitivity: float = Field(DEFAULT_SENSITIVITY, gt=0, le=1)
    """The sensitivity on validation that the thresholds of `refer` are set for."""
    figures: bool = True
    images: bool = False
    """Whether to show test images, which may be private."""
    main_tasks: tuple[str, ...] = ()
    """The tasks of the main table; by default all."""
    main_metrics: tuple[MetricName, ...] = ()
    """The metrics of the main table; by default the tested one."""
    names: Names = Names()

    @field_validator("main_tasks", "main_metrics", mode="before")
    @classmethod
    def _listed(cls, values: Any) -> Any:
        listed = values if isinstance(values, list | tuple) else [values]
        return [str(value) if type(value) in (int, float) else value for value in listed]

    @property
    def named_metrics(self) -> list[Any]:
        return [*([] if self.metric is None else [self.metric]), *self.main_metrics]

    def check_referral(self, ranks: int) -> None:
        """Refuse a `refer` that does not cut a scale of this many ranks in two."""
        if self.refer is None and self.sensitivity != DEFAULT_SENSITIVITY:
            problem = "applies only with refer, the lowest rank that is to be referred"
            raise SettingError(("sensitivity",), problem)
        if self.refer is not None and not 0 < self.refer < ranks:
            problem = f"should be a rank from 1 to {ranks - 1}, counting from 0 (got {self.refer})"
            raise SettingError(("refer",), problem)

    def check_names(self, **known: Collection[str]) -> None:
        """Refuse a name that is not among the `known` methods, tasks or metrics."""
        for task in self.main_tasks:
            if task not in known["tasks"]:
                raise SettingError(("main_tasks",), unknown("task", task, known["tasks"]))
        for kind, shown in self.names:
            for name in shown.keys() - set(known[kind]):
                raise SettingError(("names", kind, name), unknown(kind[:-1], name, known[kind]))
            texts = [shown.get(name, name).strip() for name in known[kind]]
            if unfit := [text for text in texts if not text or texts.count(text) > 1]:
                problem = f"each needs a name of its own (got {unfit[0]!r})"
                raise SettingError(("names", kind), problem)
