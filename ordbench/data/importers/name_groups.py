"""Groups from a pattern in the file names."""

import re
from collections import Counter
from dataclasses import replace

from ordbench.data.listing import Listing
from ordbench.errors import InputError

_SIDES = r"(?i)^(.*\d)[_ -]?(?:left|right|l|r|od|os)\."


def with_name_groups(listing: Listing, pattern: str | None) -> Listing:
    """The group is the pattern's first parentheses, or else all that it matches.

    A pattern with a slash sees the image's folders too.
    """
    if pattern is None:
        return replace(listing, warnings=[*listing.warnings, *_hints(listing)])
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--group-pattern is no regular expression: {error}.") from None
    items, problems = [], list(listing.problems)
    for item in listing.items:
        found = compiled.search(item.image if "/" in pattern else item.image.rpartition("/")[2])
        if found and (group := found[min(compiled.groups, 1)]):
            items.append(replace(item, group=group))
        else:
            problems.append(f"{item.image} does not match --group-pattern {pattern}")
    origin = f"{listing.origin}, with groups from the pattern {pattern}"
    return replace(listing, items=items, problems=problems, origin=origin)


def _hints(listing: Listing) -> list[str]:
    if not listing.items or listing.items[0].group is not None:
        return []
    names = (item.image.rpartition("/")[2] for item in listing.items)
    owners = Counter(found[1] for name in names if (found := re.search(_SIDES, name)))
    if sum(number for number in owners.values() if number > 1) < len(listing.items) / 4:
        return []
    return [
        "The file names look like left and right of one patient, whom the splits may part. "
        f"If so, import again with --group-pattern '{_SIDES}'"
    ]
