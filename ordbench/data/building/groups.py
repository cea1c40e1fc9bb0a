"""Finds groups that are spelt in more than one way, which would let a patient leak."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from ordbench.data.listing import Item
from ordbench.errors import count, some


def with_one_spelling(items: Sequence[Item]) -> tuple[Sequence[Item], list[str]]:
    """Join the groups that differ only in case, spacing, punctuation or leading zeros."""
    same = _alike({item.group for item in items if item.group is not None}, _words_and_numbers)
    if not same:
        return items, []
    first = {name: names[0] for names in same for name in names[1:]}
    joined = [replace(i, group=first[i.group]) if i.group in first else i for i in items]
    examples = some([" = ".join(names) for names in same], 3)
    return joined, [f"Joined the spellings of {count(len(same), 'group')}: {examples}."]


def _alike(names: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    by_key = defaultdict(list)
    for name in sorted(names):
        by_key[key(name)].append(name)
    return [spellings for spellings in by_key.values() if spellings[1:]]


def plain_spelling(name: str) -> str:
    """Spell a name so that case, spacing and the width of its characters do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _words_and_numbers(name: str) -> tuple[str, ...]:
    parts = re.findall(r"\d+|[^\W\d_]+", plain := plain_spelling(name))
    return tuple(part.lstrip("0") for part in parts) or (plain,)
