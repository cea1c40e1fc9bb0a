"""The options of `ordbench compare`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Interval

from ordbench.arguments import GivenAs, Location, Names, Options, split_at_commas
from ordbench.bench.results.options import (
    Figures,
    Focus,
    Margin,
    MetricChoice,
    OverwriteFolder,
    Pairs,
)

_POSITIVE = Interval(gt=0, lt=math.inf)


def _factors(given: str | Sequence[str]) -> list[str]:
    return [name for name in split_at_commas(given) if name]


@dataclass(frozen=True)
class CompareOptions(Options):
    out: Annotated[Location | None, "The folder for the report."] = None
    overwrite: OverwriteFolder = False
    metric: Annotated[
        Any,
        GivenAs(MetricChoice),
        "A column of scores, or a metric to compute from the predictions.",
    ] = "qwk"
    baseline: Annotated[
        str | None, "The method that the others are compared with. Without one, every pair is."
    ] = None
    focus: Focus = None
    factors: Annotated[
        Sequence[str],
        GivenAs(str | Sequence[str], _factors),
        "The columns that span a grid, as a,b, for an ANOVA.",
    ] = ()
    ranks: Annotated[int | None, Interval(ge=2, le=1000), "How many ranks the scale has."] = None
    pairs: Pairs = None
    margin: Annotated[Margin, _POSITIVE] = None
    higher_is_better: Annotated[
        bool | None, "The direction of a metric that is not built in, which needs it."
    ] = None
    finished: Annotated[Names, "Unusual states that mean that a run has finished, as a,b."] = ()
    split: Annotated[
        Literal["test", "val"], "The rows to score, if the table has a column of splits."
    ] = "test"
    test_over_train: Annotated[
        float | None, _POSITIVE, "With folds, the number of test images per training image."
    ] = None
    figures: Figures = None

    method_col: Annotated[str | None, "The column of methods."] = None
    task_col: Annotated[str | None, "The column of tasks or data sets."] = None
    seed_col: Annotated[str | None, "The column of seeds, by which runs are paired."] = None
    fold_col: Annotated[str | None, "The column of folds."] = None
    state_col: Annotated[str | None, "The column that says whether a run has finished."] = None
    split_col: Annotated[str | None, "The column of train, val and test."] = None
    image_col: Annotated[str | None, "For predictions, the column of images."] = None
    group_col: Annotated[str | None, "For predictions, the column of patients or subjects."] = None
    label_col: Annotated[str | None, "For predictions, the column of true ranks."] = None
    predicted_col: Annotated[str | None, "For predictions, the column of predicted ranks."] = None

    @property
    def columns(self) -> dict[str, str]:
        """The columns that flags such as --seed-col name, by role."""
        return {
            option.removesuffix("_col"): name
            for option, name in vars(self).items()
            if option.endswith("_col") and name is not None
        }
