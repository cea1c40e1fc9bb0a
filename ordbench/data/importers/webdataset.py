"""Someone else's WebDataset shards. A sample's small text members and JSON fields are its columns.

Samples are told apart here, as WebDataset ends a key at its first dot and merges dotted names.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ordbench.data.importers.collector import require_values
from ordbench.data.importers.columns import find_columns
from ordbench.data.importers.detection import TAR_SUFFIXES
from ordbench.data.importers.table import split_of
from ordbench.data.importers.tars import members
from ordbench.data.listing import (
    SPLIT_NAMES,
    Item,
    Labels,
    Listing,
    Member,
    Split,
    files_under,
    is_image,
    require_utf8,
)
from ordbench.errors import InputError, count, some

_MOST_TEXT_BYTES, _MOST_JSON_BYTES = 200, 10_000_000
Sample = dict[str, Member]
"""By extension."""


def read(source: Path, labels: Labels) -> Listing:
    root = source if source.is_dir() else source.parent
    names = files_under(source) if source.is_dir() else [source.name]
    shards = [name for name in names if name.lower().endswith(TAR_SUFFIXES) or source.is_file()]
    items, problems = [], []
    roles: dict[str, str] = {}
    warnings: list[str] = []
    for shard in shards:
        for key, sample in _samples(members(root / shard)).items():
            place = f"{root / shard}: {key}"
            extension, fields = _image_extension(sample, labels, place), dict(_fields(sample))
            if extension and fields and not roles:
                header, asked = list(fields), replace(labels, image=None)
                found, warnings = find_columns(header, [*fields.values()], asked, place, ["label"])
                roles = {role: header[index] for role, index in found.items() if role != "image"}
            row = {"label": ""} | {role: fields.get(name, "") for role, name in roles.items()}
            label, group, fold = row["label"], row.get("group"), row.get("fold")
            try:
                if extension is None:
                    raise InputError("the sample has no image")
                require_values("the sample", label=label, group=group, fold=fold)
                split = split_of(row, _named_split(shard))
            except InputError as problem:
                problems.append(f"{place}: {problem}")
            else:
                image = f"{shard}/{key}.{extension}"
                items.append(Item(image, sample[extension], label, group, split, fold))

    if not items and not problems:
        raise InputError(f"{source} has no tar file with images in it.")
    require_utf8([text for item in items for text in (item.label, item.group or "")], source)
    used = ", ".join(f"{role}: {name}" for role, name in roles.items())
    return Listing(items, problems, warnings, f"{count(len(shards), 'WebDataset shard')} ({used})")


def _samples(files: dict[str, Member]) -> dict[str, Sample]:
    """A key is the longest part of a name, up to a dot, that an image shares with another kind."""

    def stems(name: str) -> Iterator[str]:
        while "." in name.rpartition("/")[2]:
            yield (name := name.rpartition(".")[0])

    images = {stem for name in files if is_image(name) for stem in stems(name)}
    others = Counter(stem for name in files if not is_image(name) for stem in stems(name))
    samples: dict[str, Sample] = defaultdict(dict)
    for name, member in files.items():
        if own := list(stems(name)):
            key = next((stem for stem in own if stem in images and stem in others), own[0])
            samples[key][name[len(key) + 1 :]] = member
    return samples


def _image_extension(sample: Sample, labels: Labels, place: str) -> str | None:
    found = [extension for extension in sample if is_image(extension)]
    if labels.image:
        return labels.image if labels.image in sample else None
    if len(found) > 1:
        raise InputError(f"{place}: the image could be {some(found)}. Choose one with --image-col.")
    return found[0] if found else None


def _fields(sample: Sample) -> Iterator[tuple[str, str]]:
    for extension, member in sample.items():
        if extension.endswith("json") and member.size <= _MOST_JSON_BYTES:
            try:
                content = json.loads(member.read_bytes(), parse_int=str, parse_float=str)
            except (ValueError, RecursionError):
                continue  # The sample then lacks what this would have held, and is named for it.
            values = content if isinstance(content, dict) else {extension: content}
            yield from ((k, v.strip()) for k, v in values.items() if isinstance(v, str))
        elif not is_image(extension) and member.size <= _MOST_TEXT_BYTES:
            yield extension, member.read_bytes().decode("utf-8-sig", "replace").strip()


def _named_split(shard: str) -> Split | None:
    found = {
        SPLIT_NAMES[word] for word in re.findall("[a-z]+", shard.lower()) if word in SPLIT_NAMES
    }
    return found.pop() if len(found) == 1 else None
