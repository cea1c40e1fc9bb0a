"""The options of `ordbench compare`."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from annotated_types import Interval

from ordbench.arguments import GivenAs, Location, Names, Options, each, flag_of, split_at_commas
from ordbench.bench.results.options import (
    Figures,
    Focus,
    Margin,
    MetricChoice,
    OverwriteFolder,
    Pairs,
    Refer,
    Sensitivity,
)
from ordbench.errors import InputError, unknown

_POSITIVE = Interval(gt=0, lt=math.inf)


def _factors(given: str | Sequence[str]) -> list[str]:
    return [name for name in split_at_commas(given) if name]


def _methods(given: bool | str | Sequence[Any]) -> Literal[True] | list[str]:
    return True if given is True else [str(name) for name in split_at_commas(given or [])]


def _subgroups(given: Any) -> Sequence[str] | Mapping[str, Any]:
    """Take columns' names, or the levels themselves: a dict, a DataFrame or a named Series."""
    if getattr(given, "ndim", None) == 1 and getattr(given, "name", None):
        return {str(given.name): given}
    if hasattr(given, "items") and getattr(given, "ndim", None) != 1:
        return {str(name): levels for name, levels in given.items()}
    if isinstance(given, str | list | tuple) and len(set(map(str, each(given)))) == len(
        each(given)
    ):
        return each(given)
    raise InputError("--by takes the names of columns, each once, or in Python {'sex': levels}.")


_Methods = Annotated[Literal[True] | Sequence[str], GivenAs(str | bool | Sequence[Any], _methods)]
"""Some methods' names. In Python, True stands for all to which the option can apply."""
_FILE_OR_ARRAY = GivenAs(str | Any)
_FOR_ARRAYS = ("truth", "groups", "val", "val_truth")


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

    logits: Annotated[_Methods, "The methods whose outputs are logits, as a,b."] = ()
    scores: Annotated[_Methods, "The methods whose outputs are a regression's scores, as a,b."] = ()
    decoder: Annotated[
        Literal["auto", "mode", "median", "mean", "kappa"] | None,
        "The rule that turns all outputs into ranks. Without it, a run keeps its own ranks, "
        "and the others get auto. Only validation predictions fit a rule.",
    ] = None
    by: Annotated[
        Sequence[str] | Mapping[str, Any],
        GivenAs(list[str] | Any, _subgroups),
        "Score each level of this column or array, such as sex, and test the gaps. Repeatable.",
    ] = ()
    metadata: Annotated[
        Any, _FILE_OR_ARRAY, "A table with one row per image, if the columns of --by are in that."
    ] = None
    refer: Refer = None
    sensitivity: Sensitivity = None
    truth: Annotated[Any, _FILE_OR_ARRAY, "For arrays, the true ranks."] = None
    groups: Annotated[Any, _FILE_OR_ARRAY, "For arrays, each image's patient or subject."] = None
    val: Annotated[
        Any,
        GivenAs(list[str] | Any),
        "For arrays, the methods' outputs on validation images, given as on test. Repeatable.",
    ] = None
    val_truth: Annotated[Any, _FILE_OR_ARRAY, "The true ranks of those validation images."] = None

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

    def __post_init__(self) -> None:
        if self.metadata is not None and not self.by:
            raise InputError("--metadata is the table for --by. Name a column with --by.")

    @property
    def by_names(self) -> list[str]:
        return list(self.by)

    def require_methods(self, known: Collection[str]) -> None:
        """Refuse a name after --logits or --scores that is no method's."""
        for flag, names in (("--logits", self.logits), ("--scores", self.scores)):
            for name in () if names is True else names:
                if name not in known:
                    raise InputError(f"{flag}: {unknown('method', name, known)}")

    def refuse_array_options(self) -> None:
        given = [name for name in _FOR_ARRAYS if getattr(self, name) is not None]
        for name in [*given, "by"] if isinstance(self.by, Mapping) else given:
            raise InputError(
                f"{flag_of(name)} with arrays is for a dict of arrays, or for .npz and .npy files. "
                "A table has this in its own columns."
            )

    def refuse_table_options(self) -> None:
        given = [f"{role}_col" for role in self.columns if role != "image" or self.metadata is None]
        given += [
            name for name in ("factors", "finished", "test_over_train") if getattr(self, name)
        ]
        for name in [*given, "split"] if self.split != "test" else given:
            raise InputError(f"{flag_of(name)} is for tables. Leave it out for arrays.")

    @property
    def columns(self) -> dict[str, str]:
        """The columns that flags such as --seed-col name, by role."""
        return {
            option.removesuffix("_col"): name
            for option, name in vars(self).items()
            if option.endswith("_col") and name is not None
        }
