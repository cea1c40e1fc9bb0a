"""The options of `ordbench export`."""

from dataclasses import dataclass
from typing import Annotated

from ordbench.arguments import Options
from ordbench.errors import InputError


@dataclass(frozen=True)
class ExportOptions(Options):
    task: Annotated[str | None, "The task, if there are several."] = None
    method: Annotated[str | None, "The method. By default the best on validation."] = None
    seed: Annotated[int | None, "The run's seed. By default the best on validation."] = None
    ensemble: Annotated[bool, "Save the runs of all seeds as one ensemble."] = False
    fold: Annotated[int | None, "The fold, if there are several."] = None
    coverage: Annotated[
        float | None,
        "How often a rank interval should hold the true rank. By default as in the report.",
    ] = None

    def __post_init__(self) -> None:
        if self.ensemble and self.seed is not None:
            raise InputError("--seed names one run and --ensemble all. Give one of the two.")
        if self.coverage is not None and not 0 < self.coverage < 1:
            raise InputError(f"--coverage lies between 0 and 1 (got {self.coverage}).")
