"""Writes numbers, lists and settings as a report shows them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ordbench.reports.results import Question
from ordbench.reports.stats.differences import Difference
from ordbench.reports.stats.factorial import Contrast
from ordbench.reports.tables import UNDEFINED
from ordbench.settings import describe_component, describe_value

MOST_NAMES = 8
"""A sentence names this many methods or tasks, and counts the rest."""


def number(value: float, sign: str = "") -> str:
    """Write three decimals, or four if a small value would look like zero. Zero has no sign."""
    if math.isnan(value):
        return UNDEFINED
    if abs(value) > 1e6:  # As is the NLL of a head that is sure and wrong.
        return f"{value:{sign}.1e}"
    for decimals in (3, 4):
        if round(value, decimals) != 0:
            return f"{value:{sign}.{decimals}f}"
    return "0.000"


def signed(value: float) -> str:
    return number(value, "+")


def interval(lo: float, hi: float) -> str:
    return UNDEFINED if math.isnan(lo) else f"[{signed(lo)}, {signed(hi)}]"


def count_range(numbers: Iterable[int]) -> str:
    """Write the lowest and the highest count, as in "980 to 1,020", or one if they are equal."""
    ordered = sorted(numbers)
    return " to ".join(f"{number:,}" for number in sorted({ordered[0], ordered[-1]}))


def estimate(difference: Difference) -> str:
    bounds = f", 95% interval {signed(difference.lo)} to {signed(difference.hi)}"
    return signed(difference.diff) + (bounds if difference.tested else "")


def estimate_cells(difference: Difference | Contrast) -> list[str]:
    """Write a table's cells for a difference, its interval and its p-value."""
    return [signed(difference.diff), interval(difference.lo, difference.hi), p_value(difference.p)]


def p_value(p: float) -> str:
    if math.isnan(p):
        return UNDEFINED
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p_value(p)}"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:,.1f} h"


def with_arrow(metric: str, question: Question) -> str:
    return f"{question.name_of(metric)} {'↑' if question.sign(metric) > 0 else '↓'}"


def spelt_out(metric: str, question: Question) -> str:
    """Write a metric's name, with its meaning in brackets."""
    if metric not in question.scorers:
        return metric
    meaning = question.scorers[metric].description
    meaning = re.sub("^[A-Z](?=[a-z ])", lambda first: first[0].lower(), meaning)
    return f"{question.name_of(metric)} ({meaning})"


def searched_range(written: Mapping[str, Sequence[Any]]) -> str:
    ((kind, values),) = written.items()
    if kind == "choice":
        return f"among {', '.join(map(describe_value, values))}"
    scale = " on a log scale" if kind.startswith("log") else ""
    return f"from {values[0]:g} to {values[1]:g}{scale}"


def augmentation(options: Mapping[str, Any]) -> str:
    """Describe the random changes that `data.augment` makes."""
    flips = {"hflip": "horizontal flips", "vflip": "vertical flips"}
    parts = [text for key, text in flips.items() if options.get(key)]
    for key, neutral, text in (
        ("rotate", 0, "rotation by {:g}° to {:g}°"),
        ("zoom", 1, "zoom by {:g} to {:g}"),
        ("brightness", 1, "brightness times {:g} to {:g}"),
        ("contrast", 1, "contrast times {:g} to {:g}"),
        ("saturation", 1, "saturation times {:g} to {:g}"),
        ("hue", 0, "a turn of the hue by {:g}° to {:g}°"),
    ):
        if set(options.get(key, [neutral])) != {neutral}:
            parts.append(text.format(*options[key]))
    if options.get("shift"):
        parts.append(f"shifts of up to {100 * options['shift']:g}% of the side")
    if options.get("crop"):
        source = f" from {options['resize']}" if options.get("resize") else ""
        parts.append(f"random crops of {options['crop']} pixels{source}")
    if options.get("custom"):
        parts.append(describe_component(options["custom"]))
    tta = ", and in testing features were averaged over those flips" if options.get("tta") else ""
    return listed(parts) + tta or "none"


def listed(items: Sequence[object], most: int = 20) -> str:
    """Write "a, b and c", or "a, b and 2 more" if there are at least two more than `most`."""
    texts = [str(item) for item in items]
    if len(items) > most + 1:
        texts[most:] = [f"{len(items) - most} more"]
    comma = "; " if any(", " in text for text in texts) else ", "
    return " and ".join(filter(None, [comma.join(texts[:-1]), *texts[-1:]]))


def slug(text: str) -> str:
    """Keep what is safe in a file's name and in a LaTeX label."""
    return "-".join(re.findall("[a-z0-9]+", text.lower()[:60]))


def one_line(text: str) -> str:
    """Replace line ends and control characters, which XML and TeX cannot hold, by spaces."""
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())
