"""Finds groups that are spelt in more than one way, which would let a patient leak."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace

from ordbench.data.listing import Item
from ordbench.errors import count, some


def with_one_spelling(items: Sequence[Item]) -> tuple[Sequence[Item], list[str]]:
    """Join groups that differ only in case or spacing, and warn of others that look alike."""
    groups = {item.group for item in items if item.group is not None}
    warnings = []
    if same := _alike(groups, plain_spelling):
        first = {name: names[0] for names in same for name in names[1:]}
        items = [replace(i, group=first[i.group]) if i.group in first else i for i in items]
        groups -= first.keys()
        examples = some([" = ".join(names) for names in same], 3)
        warnings.append(f"Joined the spellings of {count(len(same), 'group')}: {examples}.")
    if similar := _alike(groups, _words_and_numbers):
        warnings.append(
            "Some groups differ only in punctuation or leading zeros: "
            f"{some([' and '.join(names) for names in similar], 3)}. If they are one patient, "
            "spell them the same, or that patient may appear in two splits."
        )
    return items, warnings


def _alike(names: Iterable[str], key: Callable[[str], Hashable]) -> list[list[str]]:
    by_key = defaultdict(list)
    for name in sorted(names):
        by_key[key(name)].append(name)
    return [spellings for spellings in by_key.values() if spellings[1:]]


def plain_spelling(name: str) -> str:
    """Spell a name so that case, spacing and the width of its characters do not count."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _words_and_numbers(name: str) -> tuple[str, ...]:
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", plain_spelling(name)))
