"""Another data set's test images, framed as a training set's images were."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ordbench.data.building.near_copies import Thumbnails, thumbnail
from ordbench.data.building.ranks import identity
from ordbench.data.images import Framing, without_borders
from ordbench.data.loading.cache import cached_pixels, decoded_shards
from ordbench.data.manifest import Dataset, Manifest
from ordbench.data.workers import usable_cores
from ordbench.errors import InputError, some


@dataclass(frozen=True)
class Overlap:
    image: str
    kind: str
    """`image` for a copy or near copy, and `group` for a patient's id."""
    match: str
    """The training image that it is a copy of, or the id."""

    def __str__(self) -> str:
        relation = "is a copy of" if self.kind == "image" else "is of the patient"
        return f"{self.image} {relation} {self.match}"


@dataclass(frozen=True)
class Cohort:
    dataset: Dataset
    framing: Framing
    """That of the training images."""
    fold: int | None = None
    """For the training set itself, the fold whose test images are scored."""

    @classmethod
    def beside(cls, training: Dataset, dataset: Dataset, fold: int) -> "Cohort":
        """Check that models of `training` can be scored on `dataset`, or say how to import it."""
        ours, theirs = training.manifest, dataset.manifest
        remedy = f"Import it again with --test-only --like {training.folder}."
        if [*map(_rank_key, ours.ranks)] != [*map(_rank_key, theirs.ranks)]:
            raise InputError(
                f"{dataset.folder} has the ranks {some(theirs.ranks, 12)}, but the models were "
                f"trained on {some(ours.ranks, 12)}. If its labels mean the same, give them the "
                f"same names. {remedy}"
            )
        if problem := _framing_problem(ours, theirs):
            raise InputError(
                f"{dataset.folder} cannot be framed as in training: {problem}. {remedy}"
            )
        # Its files are decoded already, so only their size and shape are left to change.
        framing = replace(
            theirs.framing, size=ours.size, fit=ours.fit, crop_borders=ours.crop_borders
        )
        return cls(dataset, framing, fold if ours.digest == theirs.digest else None)

    @property
    def name(self) -> str:
        return PurePath(str(self.dataset.folder)).name

    @property
    def pixels_key(self) -> str:
        """Names the framed pixels. It starts with the data set's digest, as cached files do."""
        manifest = self.dataset.manifest
        if self.framing == manifest.framing:
            return manifest.digest
        return f"{manifest.digest}.{hashlib.sha256(repr(self.framing).encode()).hexdigest()[:20]}"

    @property
    def key(self) -> str:
        """Names the images that are scored."""
        return hashlib.sha256(self.pixels_key.encode()).hexdigest()[:20]

    def rows(self) -> NDArray[np.intp]:
        """Select the images that are test images in any fold, or in `fold`."""
        index = self.dataset.index()
        folds = range(len(index.splits)) if self.fold is None else [self.fold]
        return np.unique(np.concatenate([index.rows(fold, "test") for fold in folds]))

    def pixels(self) -> NDArray[np.uint8]:
        if self.framing == self.dataset.manifest.framing:
            return cached_pixels(self.dataset)
        return cached_pixels(self.dataset, None, (self.pixels_key, self.framing.size, self._framed))

    def note(self) -> str:
        """Say how the stored images were changed, if they were."""
        manifest, (height, width) = self.dataset.manifest, self.framing.size
        if self.framing == manifest.framing or manifest.keeps_originals:
            return ""
        return (
            f"The cohort was stored at {manifest.size[0]} × {manifest.size[1]} pixels, and resized "
            f"again to the {height} × {width} of training. Importing with --like resizes once."
        )

    def overlap(self, training: Dataset, folds: set[int]) -> Iterator[Overlap]:
        """Find the images and groups that these folds' training or validation splits have too."""
        ours, theirs, rows = training.index(), self.dataset.index(), self.rows()
        seen = np.flatnonzero(np.any([ours.splits[fold] != "test" for fold in folds], 0))
        pixels, shape = self.pixels(), (-1, *self.framing.size, 3)
        known = [
            thumbnail(Image.fromarray(image))
            for shard in decoded_shards(training, usable_cores())
            for image in np.frombuffer(shard, np.uint8).reshape(shape)
        ]
        new = [thumbnail(Image.fromarray(pixels[row])) for row in rows]
        copies = Thumbnails([*(known[row] for row in seen), *new]).near_copies().tolist()
        original = dict(zip(copies, ours.images[seen], strict=False))
        has_groups = training.manifest.grouped and self.dataset.manifest.grouped
        groups = {group.casefold() for group in ours.groups[seen]} if has_groups else set()
        matches = [original.get(copy) for copy in copies[len(seen) :]]
        # One copy shows that training has had the patient, whatever the ids are.
        copied = {theirs.groups[row] for row, match in zip(rows, matches, strict=True) if match}
        for row, match in zip(rows, matches, strict=True):
            if match:
                yield Overlap(theirs.images[row], "image", match)
            group = theirs.groups[row]
            if group.casefold() in groups or (group in copied and not match):
                yield Overlap(theirs.images[row], "group", group)

    def _framed(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        image = Image.fromarray(pixels)
        if self.framing.crop_borders and not self.dataset.manifest.crop_borders:
            image = without_borders(image)
        return np.asarray(self.framing.resized(image))


def _rank_key(name: str) -> object:
    return identity(name.casefold())


def _framing_problem(training: Manifest, cohort: Manifest) -> str:
    """Say what the cohort's import has lost that the training images' framing needs."""
    if training.bits and cohort.bits_are_found and training.bits != cohort.bits:
        return f"its 16-bit files were scaled from {cohort.bits} bits, and not {training.bits}"
    if training.bits and not (training.bits_are_found or cohort.bits):
        return "it was imported without --bits"
    if cohort.keeps_originals:
        return ""
    if training.crop_borders != cohort.crop_borders:
        return "its --crop-borders differs"
    same_shape = training.size[0] * cohort.size[1] == training.size[1] * cohort.size[0]
    if training.fit != cohort.fit or not (same_shape or training.fit == "stretch"):
        return f"it was resized by --fit {cohort.fit} to {cohort.size[0]} × {cohort.size[1]}"
    return ""
