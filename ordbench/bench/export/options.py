"""The options of `ordbench export`."""

from dataclasses import dataclass
from typing import Annotated

from ordbench.arguments import Options
from ordbench.errors import InputError, unknown

_DECODERS = ("auto", "kappa", "mode", "median", "mean")


@dataclass(frozen=True)
class ExportOptions(Options):
    task: Annotated[str | None, "The task, if there are several."] = None
    method: Annotated[str | None, "The method. By default the best on validation."] = None
    seed: Annotated[int | None, "The run's seed. By default the best on validation."] = None
    ensemble: Annotated[bool, "Save the runs of all seeds as one ensemble."] = False
    fold: Annotated[int | None, "Only this fold. By default all folds, as one ensemble."] = None
    decoder: Annotated[
        str | None, "Decode by auto, kappa, mode, median or mean. The chosen runs stay."
    ] = None
    coverage: Annotated[
        float | None,
        "How often a rank interval should hold the true rank. By default as in the report.",
    ] = None
    refer: Annotated[
        int | None,
        "Mark images of this rank or higher, counting from 0. By default as in the report.",
    ] = None
    sensitivity: Annotated[
        float | None,
        "The sensitivity on validation that --refer aims for. By default as in the report.",
    ] = None
    device: Annotated[str, "Where the training images' features are computed, such as cuda."] = (
        "cpu"
    )
    trust_code: Annotated[
        bool, "Allow a plug-in backbone in the store to run, to compute those features."
    ] = False

    def __post_init__(self) -> None:
        if self.ensemble and self.seed is not None:
            raise InputError("--seed names one run and --ensemble all. Give one of the two.")
        if self.decoder is not None and self.decoder not in _DECODERS:
            raise InputError(f"--decoder: {unknown('decoder', self.decoder, _DECODERS)}")
        if self.coverage is not None and not 0 < self.coverage < 1:
            raise InputError(f"--coverage lies between 0 and 1 (got {self.coverage}).")
        if self.sensitivity is not None and not 0 < self.sensitivity <= 1:
            raise InputError(f"--sensitivity is above 0 and at most 1 (got {self.sensitivity}).")
