"""Reads each image's group or label from a pattern in its file name."""

import re
from dataclasses import replace
from typing import Literal

from ordbench.data.listing import Listing
from ordbench.errors import InputError


def from_names(listing: Listing, role: Literal["group", "label"], pattern: str) -> Listing:
    """Set each group or label to the pattern's first parentheses, or else to its whole match.

    A pattern with a slash also sees the image's folders.
    """
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--{role}-pattern is no regular expression: {error}.") from None
    items = []
    problems = list(listing.problems)
    for item in listing.items:
        match = compiled.search(item.image if "/" in pattern else item.image.rpartition("/")[2])
        if match and (text := match[min(compiled.groups, 1)]):
            items.append(
                replace(item, label=text) if role == "label" else replace(item, group=text)
            )
        else:
            problems.append(f"{item.image} does not match --{role}-pattern {pattern}")
    origin = f"{listing.origin}, with {role}s from the pattern {pattern}"
    return replace(listing, items=items, problems=problems, origin=origin)
