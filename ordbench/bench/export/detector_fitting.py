"""Fits the detector of unfamiliar images on a sample of the training and validation images."""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ordbench.bench.export.card import Card, Member
from ordbench.bench.export.detector import (
    FAMILIAR_SHARE,
    Detector,
    Ellipsoid,
    appearance,
    direction,
    is_blank,
)
from ordbench.bench.export.networks import by_backbone, load_backbone
from ordbench.bench.model import Model
from ordbench.data.listing import Split
from ordbench.data.loading.batches import Reading, SplitImages
from ordbench.data.manifest import Dataset

MOST_IMAGES: dict[Split, int] = {"train": 2048, "val": 1024}
"""The import shuffled the images, so a split's first ones are a random sample."""
_BATCH = 32
Counting = Callable[[str, int], AbstractContextManager[Callable[[], None]]]


@dataclass(frozen=True)
class DetectorFitter:
    """Fits each backbone's part on the splits of its own fold, and never reads a test split."""

    dataset: Dataset
    device: torch.device
    counting: Counting
    """Shows the progress, as `Observer.counting` does."""

    def on_pixels(self, member: Member) -> Detector:
        """Fit the part that needs no backbone."""
        blanks = []

        def describe(images: Tensor) -> list[Tensor]:
            blanks.append(is_blank(images))
            return appearance(images)

        regions = self._regions(member, describe, "Measuring the training images")
        blank_share = float(torch.cat(blanks).float().mean())
        return Detector(regions, (), knows_blanks=blank_share > 1 - FAMILIAR_SHARE)

    def on_features(self, folder: Path, card: Card) -> Iterator[Ellipsoid]:
        """Run each backbone of the model in `folder`, and with it any plug-in backbone's code."""
        groups = by_backbone(card)
        for number, (member, *_) in enumerate(groups, 1):
            model = load_backbone(folder, card, member, self.device)
            title = "Measuring their features"
            if groups[1:]:
                title += f", run {number} of {len(groups)}"
            yield from self._regions(member, partial(_directions, model), title)

    @torch.no_grad()
    def _regions(
        self, member: Member, describe: Callable[[Tensor], list[Tensor]], title: str
    ) -> list[Ellipsoid]:
        """Fit a region in each of the spaces that `describe` takes a batch of images to."""
        trial = member.trial
        reading = Reading("stream", share=trial.share, seed=trial.seed)
        splits = {
            name: SplitImages.load(self.dataset, trial.fold, name, self.device, reading)
            for name in MOST_IMAGES
        }
        batches = {
            name: math.ceil(min(len(split.ranks), MOST_IMAGES[name]) / _BATCH)
            for name, split in splits.items()
        }
        points: dict[Split, list[list[Tensor]]] = {name: [] for name in splits}
        with self.counting(title, sum(batches.values())) as advance:
            for name, split in splits.items():
                for images in islice(split.in_order(_BATCH), batches[name]):
                    points[name].append(describe(images))
                    advance()
        train, val = (list(map(torch.cat, zip(*points[name], strict=True))) for name in splits)
        groups = np.unique(splits["train"].groups[: len(train[0])], return_inverse=True)[1]
        pairs = zip(train, val, strict=True)
        return [Ellipsoid.fit(known, torch.from_numpy(groups), new) for known, new in pairs]


def _directions(model: Model, images: Tensor) -> list[Tensor]:
    return [direction(model.backbone_features(images))]
