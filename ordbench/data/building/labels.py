"""Decides which labelled images are imported, and on what scale."""

import math
import statistics
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ordbench.data.building.ranks import (
    Scale,
    as_number,
    identity,
    make_scale,
    ranks_in_order,
)
from ordbench.data.listing import Item
from ordbench.data.options import Steps
from ordbench.errors import InputError, count, some

FEWEST_SCORES, MOST_SCORES = 6, 50
"""Fractional labels are scores if there are more than the most, or few images for each."""


@dataclass(frozen=True)
class Ranked:
    items: Sequence[Item]
    scale: Scale
    problems: Sequence[str]
    warnings: Sequence[str]


def rank(
    items: Sequence[Item],
    order: Sequence[str] | None,
    bins: Sequence[str],
    drop: Sequence[str],
    skip_bad: bool,
    steps: Steps | None = None,
) -> Ranked:
    """Drop, combine and bin labels, and make the scale. The arguments are the flags of `shard`."""
    warnings = []
    if drop:
        items, warning = _without(items, drop)
        warnings.append(warning)
    problems: list[str] = []
    if any(item.votes for item in items):
        items, order = _with_medians(items, order, "numeric" if bins else steps, drop)
    if bins:
        items, problems, order = _binned(items, bins)
    elif order and skip_bad:
        listed = ranks_in_order({item.label for item in items}, order)
        problems = [_problem(item, "--order lacks") for item in items if item.label not in listed]
        items = [item for item in items if item.label in listed]
    elif not (order or steps):
        _check_numbers(items)
    if not items:
        raise InputError(f"no image is left. Check --drop, --bins and --order. {some(problems, 1)}")
    scale = make_scale((item.label for item in items), order, steps, drop)
    return Ranked(items, scale, problems, warnings)


def _without(items: Sequence[Item], drop: Sequence[str]) -> tuple[list[Item], str]:
    labels = {label: identity(label) for label in {g for item in items for g in item.grades}}
    if absent := [repr(name) for name in drop if identity(name) not in labels.values()]:
        known = some([repr(label) for label in sorted(labels)], 20)
        raise InputError(f"--drop: no image has the label {some(absent)}. The labels are {known}.")
    unwanted = set(map(identity, drop))
    kept = []
    for item in items:
        if grades := tuple(grade for grade in item.grades if labels[grade] not in unwanted):
            kept.append(replace(item, votes=grades) if item.votes else item)
    return kept, f"Left out {count(len(items) - len(kept), 'image')} labelled {some(drop)}."


def _with_medians(
    items: Sequence[Item], order: Sequence[str] | None, steps: Steps | None, drop: Sequence[str]
) -> tuple[list[Item], Sequence[str]]:
    """Label each image with its median vote, rounded up. Return the labels' order too."""
    scale = make_scale((vote for item in items for vote in item.grades), order, steps, drop)
    ranks = [math.ceil(statistics.median(map(scale.rank_of.__getitem__, i.grades))) for i in items]
    combined = [replace(i, label=scale.names[r]) for i, r in zip(items, ranks, strict=True)]
    return combined, order or scale.names[min(ranks) : max(ranks) + 1]


def _binned(items: Sequence[Item], bins: Sequence[str]) -> tuple[list[Item], list[str], list[str]]:
    """Return the items with their bins as labels, the problems, and the bins in order."""
    cuts = [cut for text in bins if (cut := as_number(text)) is not None]
    if len(cuts) < len(bins) or any(low >= high for low, high in pairwise(cuts)):
        raise InputError(f"--bins takes rising numbers, as in 1.5,2.5,3.5 (got {','.join(bins)}).")
    names = _bin_names(bins)
    binned, problems = [], []
    for item in items:
        if (value := as_number(item.label)) is None:
            problems.append(_problem(item, "is no number"))
        else:
            binned.append(replace(item, label=names[bisect_right(cuts, value)]))
    return binned, problems, names


def _check_numbers(items: Sequence[Item]) -> None:
    """Refuse a word among numbers, and scores that are no grades."""
    numbers = {label: as_number(label) for label in {item.label for item in items}}
    words = [item for item in items if numbers[item.label] is None]
    if 0 < len(words) < len(items) / 2:
        raise InputError(
            f"{_problem(words[0], 'is no number')}, unlike most labels. Correct it, leave such "
            "images out with --drop, or list every label from lowest to highest with --order."
        )
    values = sorted({value for value in numbers.values() if value is not None})
    are_sparse = len(values) >= FEWEST_SCORES and len(values) > len(items) / 3
    are_fractions = any(value != value.to_integral_value() for value in values)
    if are_fractions and (are_sparse or len(values) > MOST_SCORES):
        raise InputError(
            f"{count(len(items), 'image')} have {len(values):,} different labels ({some(values)}), "
            "which look like scores and not grades. To bin them into ranks, give the cuts with "
            "--bins, as in --bins 1.5,2.5,3.5. If each really is a rank, give --steps consecutive."
        )


def cuts_of(ranks: Sequence[str]) -> list[str]:
    """Return the --bins that made ranks of these names, or nothing if none did."""
    cuts = [name.partition(" ")[0] for name in ranks[1:]]
    return cuts if _bin_names(cuts) == list(ranks) else []


def _bin_names(bins: Sequence[str]) -> list[str]:
    inner = (f"{low} to under {high}" for low, high in pairwise(bins))
    return [f"under {bins[0]}", *inner, f"{bins[-1]} or more"]


def _problem(item: Item, why: str) -> str:
    place = f"{item.row}: " if item.row else ""
    return f"{place}{item.image} has the label {item.label!r}, which {why}"
