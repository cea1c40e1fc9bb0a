"""Tells whether a user's files are a task's published ones, and holds its pinned splits.

A fingerprint hashes the source files' bytes and not their pixels, so no library can change it.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np

from ordbench.data.building.splits import UNUSED
from ordbench.data.listing import Item, PinnedSplits
from ordbench.data.manifest import Dataset
from ordbench.files import Record, file_digest, parse_record

PINNED = Path(__file__).with_name("pinned")
_LETTERS = {"train": ".", "val": "v", "test": "t", UNUSED: "x"}


def _digest(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def _by_id(items: Sequence[Item]) -> list[Item]:
    return sorted(items, key=lambda item: item.image)


def labels_digest(items: Sequence[Item]) -> str:
    """Hash the images' ids, ranks, groups and any given splits."""
    return _digest([[item.image, item.label, item.group, item.split] for item in _by_id(items)])


def files_digest(items: Sequence[Item]) -> str:
    """Hash the images' bytes. A missing file counts as empty, and the import names it."""

    def of_one(source: object) -> str:
        if isinstance(source, np.ndarray):
            return hashlib.sha256(source.tobytes()).hexdigest()
        return file_digest(source) if isinstance(source, Path) and source.is_file() else ""

    return _digest([of_one(item.source) for item in _by_id(items)])


class Identity(Record):
    """All that makes two preparations of a task the same data."""

    version: int
    images: int
    labels: str
    files: str
    protocol: str
    """How the splits were drawn, in a sentence."""
    splits: tuple[str, ...]
    """For each fold, one letter per image, in the order of their ids."""

    @classmethod
    def of(cls, version: int, items: Sequence[Item], files: str, dataset: Dataset) -> Self:
        """Describe the data set that was imported from `items`, whose bytes hash to `files`."""
        index = dataset.index()
        folds = (dict(zip(index.images, splits, strict=True)) for splits in index.splits)
        ids = sorted(item.image for item in items)
        return cls(
            version=version,
            images=len(items),
            labels=labels_digest(items),
            files=files,
            protocol=dataset.manifest.protocol,
            splits=tuple("".join(_LETTERS[f.get(image, UNUSED)] for image in ids) for f in folds),
        )

    @property
    def fingerprint(self) -> str:
        return _digest([self.version, self.labels, self.files, self.splits])[:20]

    def splits_for(self, items: Sequence[Item]) -> PinnedSplits | None:
        """Give the images these splits, unless their ids, ranks or groups are others."""
        if labels_digest(items) != self.labels:
            return None
        names = {letter: split for split, letter in _LETTERS.items()}
        rows = zip(_by_id(items), *self.splits, strict=True)
        by_image = {item.image: [names[letter] for letter in letters] for item, *letters in rows}
        return PinnedSplits(by_image, self.protocol)

    def difference_from(self, published: "Identity") -> str:
        """Say how this differs from the published data. The text is empty if it does not."""
        if self.images != published.images:
            return f"there are {self.images:,} images in place of {published.images:,}"
        if self.labels != published.labels:
            return "the images have other names, ranks or groups"
        if self.files != published.files:
            return "some images have other bytes"
        return "" if self.fingerprint == published.fingerprint else "the splits differ"


def published(task: str) -> Identity | None:
    """Read what was pinned for a task. Nothing is for a task of which we hold no copy."""
    if not (path := PINNED / f"{task}.json").is_file():
        return None
    return parse_record(Identity, path.read_bytes(), path, "Install ordbench again.")
