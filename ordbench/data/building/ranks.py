"""Turns labels into ranks. Numbers are sorted; words need an order from the user."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import pairwise

from ordbench.data.options import Steps
from ordbench.errors import InputError, count, several_readings, some

MOST_RANKS = 1000
MOST_GRADES = 12
"""A scale with more values measures something, such as age, and may have a long tail."""
_ROUNDING = Decimal("0.025")
"""A value may be off by this share of a step, as 0.33 is for a third."""
# A comma before three digits may be a thousands separator, so it is not read as a decimal mark.
_NUMBER = r"\d+(?:\.\d*|,(?!\d{3}$)\d+)?"
_PLAIN = re.compile(rf"[+-]?{_NUMBER}(?:[eE][+-]?\d{{1,2}})?")
_FRAMED = re.compile(rf"(\D*)({_NUMBER})(\D*)")


@dataclass(frozen=True)
class Scale:
    names: tuple[str, ...]
    rank_of: dict[str, int]


def make_scale(
    labels: Iterable[str],
    order: Sequence[str] | None = None,
    steps: Steps | None = None,
    dropped: Sequence[str] = (),
) -> Scale:
    """Give each label a rank. The other arguments are --order, --steps and --drop."""
    distinct = sorted(set(labels), key=lambda label: (len(label), label))
    if (number := max(len(distinct), len(order or ()))) > MOST_RANKS:
        raise InputError(
            f"there are {number:,} labels, such as {some(distinct)}, "
            f"and at most {MOST_RANKS:,} ranks are allowed. Check the label column, or give --bins."
        )
    scale = _numeric(distinct, steps, dropped) if order is None else _declared(distinct, order)
    if len(scale.names) < 2:
        raise InputError(f"every image has the label {scale.names[0]!r}, but two are needed.")
    return scale


def _declared(labels: Sequence[str], order: Sequence[str]) -> Scale:
    if len(set(map(identity, order))) < len(order) or not all(order):
        raise InputError(f"--order has an empty or repeated name: {','.join(order)}")
    rank_of = ranks_in_order(labels, order)
    if unlisted := [repr(label) for label in labels if label not in rank_of]:
        raise InputError(
            f"--order lacks {some(unlisted, 20)}. List every label, lowest first, or leave such "
            "images out with --drop."
        )
    return Scale(tuple(order), rank_of)


def ranks_in_order(labels: Iterable[str], order: Sequence[str]) -> dict[str, int]:
    """Find each label's place in `order`, if it has one. Case matters only where it has to."""
    folded = {name.casefold(): rank for rank, name in enumerate(order)}
    exact = {identity(name): rank for rank, name in enumerate(order)}
    found = {label: exact.get(identity(label), folded.get(label.casefold())) for label in labels}
    return {label: rank for label, rank in found.items() if rank is not None}


def _numeric(labels: Sequence[str], steps: Steps | None, dropped: Sequence[str]) -> Scale:
    value_of = _values(labels)
    shortest = {value: label for label, value in reversed(value_of.items())}
    names = {v: re.sub(r"^([+-]?\d+)[.,]0*$", r"\1", shortest[v]) for v in sorted(shortest)}
    values = list(names)
    if steps is None and len(values) > 2 and (_codes(values) or not _are_even(values)):
        raise _uneven(names, dropped)
    places = _places(values) if steps == "numeric" else list(range(len(values)))
    if places[-1] >= MOST_RANKS:
        raise InputError(
            f"--steps numeric would make {places[-1] + 1:,} ranks, and at most {MOST_RANKS:,} are "
            "allowed. Give --bins, or leave out a code with --drop."
        )
    named = dict(zip(places, names.values(), strict=True))
    for place in set(range(places[-1])) - named.keys():
        value = round(values[0] + (values[-1] - values[0]) * place / places[-1], 6).normalize()
        frame = None if _PLAIN.fullmatch(named[0]) else _FRAMED.fullmatch(named[0])
        named[place] = f"{frame[1]}{value:f}{frame[3]}" if frame else f"{value:f}"
    place_of = dict(zip(values, places, strict=True))
    rank_of = {label: place_of[value] for label, value in value_of.items()}
    return Scale(tuple(named[place] for place in sorted(named)), rank_of)


def _places(values: Sequence[Decimal]) -> list[int]:
    """Place rising values on the coarsest scale of even steps that has them all."""
    if len(values) < 2:
        return [0]
    offsets = [value - values[0] for value in values]
    step = offsets[-1] / round(offsets[-1] / min(b - a for a, b in pairwise(values)))
    if all(abs(offset / step - round(offset / step)) <= _ROUNDING for offset in offsets):
        return [round(offset / step) for offset in offsets]
    denominator = math.lcm(*(offset.as_integer_ratio()[1] for offset in offsets))
    whole = [int(offset * denominator) for offset in offsets]
    divisor = math.gcd(*whole)
    return [number // divisor for number in whole]


def _are_even(values: Sequence[Decimal]) -> bool:
    return _places(values)[-1] == len(values) - 1


def _codes(values: Sequence[Decimal]) -> list[Decimal]:
    """Find the values that may mean "not graded": a lone negative one, and one far above."""
    codes = [values[0]] if len(values) > 2 and values[0] < 0 <= values[1] else []
    *rest, top = values[len(codes) :]
    if len(rest) > MOST_GRADES:
        return [*codes, top] if top > 2 * rest[-1] and top > 120 else codes
    gaps = [b - a for a, b in pairwise(rest)]
    return [*codes, top] if gaps and top - rest[-1] >= 2 * max(gaps) else codes


def _uneven(names: dict[Decimal, str], dropped: Sequence[str]) -> InputError:
    values = list(names)
    readings = {}
    if codes := _codes(values):
        rest = [value for value in values if value not in codes]
        flags = [f"--drop={','.join([*dropped, *(names[code] for code in codes)])}"]
        if not _are_even(rest):
            flags += ["--steps", "numeric"]
        meaning = f'{" and ".join(names[code] for code in codes)} means "not graded"'
        readings[f"{meaning}, and is left out"] = flags
    ranks = count(len(values), "rank")
    readings[f"{ranks}, each one step above the last"] = ["--steps", "consecutive"]
    if len(values) < (number := _places(values)[-1] + 1) <= MOST_RANKS:
        text = f"{number:,} ranks that keep the distances, so that errors are in the labels' steps"
        readings[text] = ["--steps", "numeric"]
    if len(values) > MOST_GRADES:
        cuts = [f"{values[len(values) * quarter // 4]:f}" for quarter in (1, 2, 3)]
        readings["a few ranks, cut at values such as these"] = [f"--bins={','.join(cuts)}"]
    problem = "have uneven steps" if not _are_even(values) else "include one negative number"
    return several_readings(f"the labels {some([*names.values()], 20)} {problem}", readings)


def has_numeric_order(labels: Iterable[str]) -> bool:
    try:
        return len(_values(list(labels))) > 1
    except InputError:
        return False


def _values(labels: Sequence[str]) -> dict[str, Decimal]:
    """Parse plain numbers, or numbers that all have the same text around them, as in grade_2."""
    if all(_PLAIN.fullmatch(label) for label in labels):
        return {label: _decimal(label) for label in labels}
    framed = {label: match for label in labels if (match := _FRAMED.fullmatch(label))}
    if len(framed) == len(labels) and len({(m[1], m[3]) for m in framed.values()}) == 1:
        return {label: _decimal(match[2]) for label, match in framed.items()}
    raise InputError(
        f"the labels {some([repr(label) for label in labels], 20)} have no numeric order. "
        "Give them from lowest to highest, as in --order none,mild,severe."
    )


def as_number(label: str) -> Decimal | None:
    return _decimal(label) if _PLAIN.fullmatch(label) else None


def identity(label: str) -> Decimal | str:
    """Return what makes two labels the same, so that 2 is 2.0."""
    return label if (number := as_number(label)) is None else number


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "."))
