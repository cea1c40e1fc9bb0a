"""The errors that users see as one message, and the phrases they share."""

import difflib
import shlex
from collections.abc import Iterable, Mapping, Sequence


class InputError(ValueError):
    """Something the user gave is wrong. The message names the place and the remedy."""


class StepError(RuntimeError):
    """The input was right, but a trial or a step failed."""


class TestSplitError(StepError):
    """Scoring the test split failed. Whatever the cause, no setting may lose for it."""

    __test__ = False  # For pytest.


class SettingError(InputError):
    """One setting is wrong. The caller that knows where `key` was written adds the line."""

    def __init__(self, key: tuple[str, ...], problem: str) -> None:
        super().__init__(key, problem)
        self.key = key
        self.problem = problem

    def __str__(self) -> str:
        return f"{'.'.join(self.key)}: {self.problem}" if self.key else self.problem


class NoEffectError(SettingError):
    """The setting is valid, but another one leaves it without effect."""


def newer_format(where: object, version: int) -> InputError:
    return InputError(f"{where} has format {version}, from a newer release. Upgrade ordbench.")


def several_readings(problem: str, readings: Mapping[str, Sequence[str]]) -> InputError:
    """Refuse an input that has no single reading, and show the flags that choose each one."""
    lines = "".join(f"\n  {text}:\n    {shlex.join(flags)}" for text, flags in readings.items())
    return InputError(f"{problem}. Say how to read it:{lines}")


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Say that `name` is unknown, with the nearest known name and all of them."""
    names = list(known)
    lowered = {option.lower(): option for option in names}
    nearest = difflib.get_close_matches(str(name).lower()[:200], lowered, n=1)
    hint = f" Did you mean {lowered[nearest[0]]!r}?" if nearest else ""
    return f"unknown {kind} {shown(name)}.{hint} Choose from: {some(names, 40)}"


def shown(value: object) -> str:
    """Quote a user's value for a message, cutting a very long one short."""
    text = repr(value)
    return text if len(text) <= 200 else f"{text[:60]}… ({len(text):,} characters)"


def some(items: Sequence[object], most: int = 5) -> str:
    """List the first few items and count the rest."""
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def describe_error(error: BaseException) -> str:
    """Give an error's type and the first line of its message."""
    return f"{type(error).__name__}: {str(error).strip()}".partition("\n")[0].removesuffix(": ")


def count(number: int, noun: str) -> str:
    """Write a number with its noun, as in "1 trial" or "1,200 trials"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
