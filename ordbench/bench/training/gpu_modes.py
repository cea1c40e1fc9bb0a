"""Finds the fastest GPU mode whose first steps agree with the plain ones, for `--gpu-mode auto`."""

import copy
import itertools
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ordbench.bench.model import Model
from ordbench.bench.training.cuda_graphs import WARM_UP_STEPS
from ordbench.bench.training.options import GpuMode
from ordbench.bench.training.stage import StageTrainer
from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.batches import SplitImages
from ordbench.errors import describe_error

FAST_MODES: tuple[GpuMode, ...] = ("graphs", "resident")
"""The fastest comes first."""
COMPARED_STEPS = WARM_UP_STEPS + 5
# A GPU adds in no fixed order, and Adam magnifies that, so even two plain runs differ a little.
LOSS_TOLERANCE = 0.01
UPDATE_TOLERANCE = 0.2


@dataclass(frozen=True)
class _FirstSteps:
    losses: Tensor
    update: Tensor
    """How the weights changed, as one vector."""
    numbers: list[float]
    """The Python numbers that the modules hold, such as a count of steps."""

    def difference(self, plain: "_FirstSteps") -> str:
        """Say how these steps differ from the plain ones. The text is empty if they agree."""
        if self.numbers != plain.numbers:
            return "the model changes Python values in each step, which a CUDA graph does not"
        if not self.losses.allclose(plain.losses, LOSS_TOLERANCE, 1e-4, equal_nan=True):
            return "its first losses differ from the plain ones"
        if (self.update - plain.update).norm() > UPDATE_TOLERANCE * plain.update.norm():
            return "its first updates of the weights differ from the plain ones"
        return ""


def fastest_mode(
    model: Model, train: SplitImages, settings: TrainSettings
) -> tuple[GpuMode, tuple[str, ...]]:
    """Try the modes on copies of the model. Return one, and why each faster one was passed over."""
    if not model.stages():  # There is nothing to train.
        return "plain", ()
    notes: tuple[str, ...] = ()
    plain = None
    for mode in FAST_MODES:
        try:
            plain = plain or _first_steps(model, train, settings, "plain")
            problem = _first_steps(model, train, settings, mode).difference(plain)
        except Exception as error:  # A fault of the model itself comes again in plain training.
            problem = f"trying it failed ({describe_error(error)})"
        if not problem:
            return mode, notes
        notes += (passed_over(mode, problem),)
    return "plain", notes


def passed_over(mode: GpuMode, problem: str) -> str:
    """Word the note that tells a user why a trial does not train in `mode`."""
    return f"--gpu-mode {mode} is not used, since {problem}."


def _first_steps(
    original: Model, train: SplitImages, settings: TrainSettings, mode: GpuMode
) -> _FirstSteps:
    """Make the first steps of each stage, and leave the model and the random state as they were."""
    model = copy.deepcopy(original)
    losses: list[Tensor] = []
    train = train if mode == "plain" else train.without_waiting()
    with torch.random.fork_rng([train.device] if train.device.type == "cuda" else []):
        for stage in model.stages():
            training = StageTrainer(model, stage, train, settings, mode == "graphs")
            training.prepare(seed=0)
            steps = itertools.chain.from_iterable(map(training.steps, range(COMPARED_STEPS)))
            losses += itertools.islice(steps, COMPARED_STEPS)
    values = (value for module in model.modules() for value in vars(module).values())
    numbers = [value for value in values if isinstance(value, int | float)]
    return _FirstSteps(torch.cat(losses), _weights(model) - _weights(original), numbers)


def _weights(model: nn.Module) -> Tensor:
    return torch.cat([tensor.detach().flatten() for tensor in model.parameters()])
