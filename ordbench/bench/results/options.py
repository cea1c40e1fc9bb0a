"""The options of `ordbench report`, which `evaluate` takes too."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from ordbench.arguments import GivenAs, Location, Options, Repeated, split_at_commas
from ordbench.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

MetricChoice = str | type | Mapping[str, Any]
"""A name or a class, or a mapping of `name` and options."""
OverwriteFolder = Annotated[
    bool, "Replace files in that folder even if they are your own, or you have edited them."
]
Focus = Annotated[
    str | None, "Your own method, which is also compared with each rival and with the best one."
]
Pairs = Annotated[str | None, "Which methods are compared within a task: baseline or all."]
Margin = Annotated[float | None, "A difference within this is too small to matter."]
Refer = Annotated[
    int | None, "Also judge each method as a test for this rank or higher, counting from 0."
]
Sensitivity = Annotated[
    float | None, "The sensitivity on validation that --refer aims for; by default 0.9."
]
Figures = Annotated[bool | None, "Draw figures."]
_COMMAS = GivenAs(str | Sequence[Any], split_at_commas)


@dataclass(frozen=True)
class ReportOptions(Options):
    """An option that is given replaces the sweep's `report` key of the same name."""

    out: Annotated[Location | None, "Write the report to this folder, and not into the store."] = (
        None
    )
    overwrite: OverwriteFolder = False
    metric: Annotated[
        MetricChoice | None,
        "The metric to test, which may be file.py:Class. The chosen epochs and settings stay.",
    ] = None
    baseline: Annotated[str | None, "The method that the others are compared with."] = None
    focus: Focus = None
    pairs: Pairs = None
    margin: Margin = None
    decoder: Annotated[
        str | None, "Decode again by auto, kappa, mode, median or mean. The chosen epochs stay."
    ] = None
    coverage: Annotated[
        float | None, "How often a conformal rank interval should hold the true rank."
    ] = None
    refer: Refer = None
    sensitivity: Sensitivity = None
    images: Annotated[
        bool | None, "Show test images, such as those graded worst. They may be private."
    ] = None
    figures: Figures = None
    main_tasks: Annotated[Sequence[Any] | None, _COMMAS, "The tasks of the main table, as a,b."] = (
        None
    )
    main_metrics: Annotated[
        Sequence[MetricChoice] | None, _COMMAS, "The metrics of the main table, as a,b."
    ] = None
    by: Annotated[
        Repeated, "Score each level of this column of --metadata, and test the gaps. Repeatable."
    ] = ()
    metadata: Annotated[
        "Location | DataFrame | None",
        GivenAs(str | Any),
        "A table with one row per image, for --by.",
    ] = None
    image_col: Annotated[str | None, "That table's column of image names."] = None
    trust_code: Annotated[bool, "Allow the plug-ins in the store to run."] = False

    def __post_init__(self) -> None:
        if bool(self.by) != (self.metadata is not None):
            raise InputError("--by names a column of the table after --metadata. Give both.")
