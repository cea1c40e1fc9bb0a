"""The ranges that a search draws from, as a sweep file writes them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ordbench.errors import InputError, unknown

SECTIONS = ("data", "backbone", "head", "feature_method", "train")
KINDS = ("uniform", "log", "int", "log_int", "choice")
DIGITS = 4


@dataclass(frozen=True)
class Range:
    kind: str
    values: tuple[Any, ...]
    """The choices, or the two ends. Both ends belong to the range."""

    @property
    def is_whole(self) -> bool:
        return self.kind in ("int", "log_int")

    @property
    def is_log(self) -> bool:
        return self.kind in ("log", "log_int")

    def written(self) -> dict[str, list[Any]]:
        return {self.kind: list(self.values)}

    def at(self, fraction: float) -> Any:
        """Return the value that lies this fraction of the way, from 0 to just under 1, along it."""
        if self.kind == "choice":
            return self.values[int(fraction * len(self.values))]
        low, high = self.values
        if self.is_whole:  # Each end gets as much of the range as any other number.
            low, high = low - 0.5, high + 0.5
        value = low * (high / low) ** fraction if self.is_log else low + fraction * (high - low)
        return math.floor(value + 0.5) if self.is_whole else self.rounded(value)

    def rounded(self, value: float) -> float:
        """Round a proposal, so that it is easy to retype and the same on every machine."""
        low, high = self.values
        finer = max(0, int(math.log10(max(abs(low), abs(high)) / (high - low))))
        return min(max(float(f"{value:.{DIGITS + finer}g}"), low), high)


def read_range(key: str, written: Any) -> Range:
    section, _, option = key.partition(".")
    if section not in SECTIONS or not all(option.split(".")):
        hint = "" if section in SECTIONS else f"{unknown('section', section, SECTIONS)}; "
        raise InputError(f"{hint}a space's key is a section and one of its keys, such as train.lr")
    if key.endswith(".name") or key == "data.path":
        raise InputError("cannot be in a space. Put it in a grid, which the search chooses from")
    if not isinstance(written, Mapping) or len(written) != 1:
        raise InputError(
            f"expected a range such as {{log: [1e-5, 1e-2]}} or {{choice: [a, b]}}, not {written!r}"
        )
    ((kind, values),) = written.items()
    if kind not in KINDS:
        raise InputError(unknown("kind of range", kind, KINDS))
    if not isinstance(values, list | tuple) or not values:
        raise InputError(f"{kind} takes a list, not {values!r}")
    span = Range(kind, tuple(values))
    if kind != "choice":
        _check_ends(span)
    return span


def _check_ends(span: Range) -> None:
    ends = list(span.values)
    allowed = (int,) if span.is_whole else (int, float)
    if len(ends) != 2 or not all(type(end) in allowed and abs(end) < 1e15 for end in ends):
        numbers = "whole numbers" if span.is_whole else "numbers"
        raise InputError(f"{span.kind} takes two {numbers}, not {ends!r}")
    if ends[0] >= ends[1]:
        raise InputError(f"the lower end comes first, and the ends have to differ (got {ends!r})")
    if span.is_log and ends[0] <= 0:
        raise InputError(f"a logarithmic range lies above 0 (got {ends!r})")
