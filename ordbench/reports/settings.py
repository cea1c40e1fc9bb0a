"""What a sweep file says under `report`. None of it changes what is trained or chosen."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat

from ordbench.scoring.decoders import SharedName
from ordbench.settings import Settings

Pairs = Literal["baseline", "all"]
DEFAULT_MARGIN = 0.01
MetricName = Any
"""A name, or a mapping of a plug-in's name and options. Planning checks it, and stores its name."""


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
    figures: bool = True
    images: bool = False
    """Whether to show test images, which may be private."""

    @property
    def named_metrics(self) -> list[Any]:
        return [] if self.metric is None else [self.metric]
