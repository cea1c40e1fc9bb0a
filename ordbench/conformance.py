"""Runs the checks that each kind of component defines in its own `conformance` module."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import safetensors.torch
import torch
from torch import nn

from ordbench.errors import describe_error
from ordbench.torch_state import default_torch_state

Subject = TypeVar("Subject")


class BreachError(Exception):
    """A component broke the rule that a check stands for."""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check."""

    rule: str
    problem: str | None = None
    """None if the rule holds."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise BreachError(problem)


def run_checks(checks: Iterable[Callable[[Subject], None]], subject: Subject) -> Iterator[Finding]:
    """Run each check with a fixed seed, and leave the caller's torch state alone."""
    for check in checks:
        problem = None
        with default_torch_state():
            torch.manual_seed(0)
            try:
                check(subject)
            except BreachError as error:
                problem = str(error)
            except Exception as error:
                problem = describe_error(error) + _place(error)
        yield Finding(check.__name__.replace("_", " "), problem)


def copy_state(source: nn.Module, target: nn.Module) -> None:
    """Copy the state dict through safetensors, as the store does."""
    state = {name: value.clone().contiguous() for name, value in source.state_dict().items()}
    target.load_state_dict(safetensors.torch.load(safetensors.torch.save(state)))


def _place(error: Exception) -> str:
    """Name the last line that ran outside torch and ordbench."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("torch", "ordbench"):
            return f" ({frame.f_code.co_filename}, line {line})"
    return ""
