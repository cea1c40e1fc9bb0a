"""Grading images with an exported model. This needs no store, Ray, MLflow or network."""

import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from PIL import Image

from ordbench.bench.export.card import CARD, REMEDY, Card
from ordbench.bench.export.detector import Detector
from ordbench.bench.export.networks import (
    by_backbone,
    load_backbone,
    load_head,
    naming_a_missing_package,
    usable_device,
)
from ordbench.bench.model import Model
from ordbench.data.decoding import UNREADABLE, Decoded
from ordbench.data.image_files import images_among
from ordbench.data.images import Framing
from ordbench.data.listing import files_under, require_utf8
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.data.manifest import INDEX, MANIFEST
from ordbench.data.workers import map_in_order, usable_cores
from ordbench.errors import InputError, count, some
from ordbench.files import parse_record, user_path
from ordbench.reports.analysis import rescoring
from ordbench.reports.stats.referral import referral_score
from ordbench.scoring.ensembles import averaged
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.temperature import scaled
from ordbench.torch_state import default_torch_state

Input = str | Path | Image.Image | NDArray[Any]
Named = tuple[str, Path | Image.Image | NDArray[Any]]
BATCH = 32


@default_torch_state()
def load_model(folder: str | Path, device: str = "cpu", trust_code: bool = False) -> "Grader":
    """Load an exported model.

    Args:
        folder: The folder that `export` wrote.
        device: Where the model runs, such as cuda.
        trust_code: Allow it to run the source of its plug-ins, which a model with one needs.
    """
    place = user_path(folder)
    if not (place / CARD).is_file():
        raise InputError(f"{folder} has no {CARD}. Give a folder that `ordbench export` wrote.")
    card = parse_record(Card, (place / CARD).read_bytes(), place / CARD, REMEDY)
    runs_code = card.plugins or any(
        member.trial.for_prediction().plugins for member in card.members
    )
    if runs_code and not trust_code:
        raise InputError(
            f"{folder} holds a plug-in's Python source, which loading would run. Read it in "
            f"{CARD}, and then give --trust-code, or trust_code=True."
        )
    target = usable_device(device)
    networks = []
    with naming_a_missing_package():
        for members in by_backbone(card):
            model = load_backbone(place, card, members[0], target)
            width = model.backbone.out_features
            heads = [load_head(place, card, member, width).to(target) for member in members]
            networks.append(_Network(model, heads))
    detector = Detector.from_bytes(card.detector.read(place)) if card.detector else None
    return Grader(card, networks, detector, target)


@dataclass(frozen=True)
class _Network:
    """A model whose backbone computes features, and the members' heads that take them."""

    model: Model
    heads: Sequence[Model]


@dataclass(frozen=True, repr=False)
class Grader:
    card: Card
    _networks: Sequence[_Network]
    _detector: Detector | None
    _device: torch.device

    def predict(
        self,
        images: Input | Iterable[Input],
        on_bad: Callable[[str], None] | None = None,
        warn: Callable[[str], None] = warnings.warn,
        bits: int | None = None,
        page: int | None = None,
    ) -> pd.DataFrame:
        """Grade images, and return one row per image.

        Args:
            images: Files, folders, Pillow images, or arrays of shape (H, W) or (H, W, 3).
            on_bad: Is told of each unreadable image, which is left out. Otherwise that is an error.
            warn: Is told of files with further pages, which are not read.
            bits: The depth that 16-bit files really use. By default that of the training images.
            page: The page to read of a stack, from 1. By default that of the training images.
        """
        framing = self.card.framing.overridden(bits, page)
        is_one = isinstance(images, str | Path | Image.Image) or (
            isinstance(images, np.ndarray) and images.ndim in (2, 3)
        )
        named = list(_named([images] if is_one else images))  # type: ignore[arg-type, list-item]

        def readable() -> Iterator[tuple[str, NDArray[np.uint8]]]:
            framed = map_in_order(partial(_framed, framing), named, usable_cores(), 2 * BATCH)
            paged = []
            for (name, _), found in zip(named, framed, strict=True):
                if isinstance(found, Decoded):
                    if found.has_more_pages or (found.pages > 1 and page is None):
                        paged.append(name)
                    yield name, np.asarray(found.image)
                elif on_bad is None:
                    raise InputError(f"{found}. Replace it, or give --skip-bad.")
                else:
                    on_bad(found)
            if paged:
                which = "the first page" if framing.page in (None, 1) else f"page {framing.page}"
                warn(f"Graded only {which} of {count(len(paged), 'file')}: {some(paged)}.")

        stream = readable()
        batches = iter(lambda: list(itertools.islice(stream, BATCH)), [])
        with naming_a_missing_package():
            frames = list(map(self._grade, batches))
        if not frames:
            raise InputError("there is no image to grade.")
        return pd.concat(frames, ignore_index=True)

    @default_torch_state()
    @torch.no_grad()
    def _grade(self, batch: list[tuple[str, NDArray[np.uint8]]]) -> pd.DataFrame:
        names, rows = np.array([name for name, _ in batch], object), np.arange(len(batch))
        labels = (names, names, np.zeros(len(batch), np.int64))
        source = CachedPixels(np.stack([pixels for _, pixels in batch]), rows)
        (images,) = SplitImages(source, *labels, self._device).in_order(BATCH)
        features = [network.model.backbone_features(images) for network in self._networks]
        members = []
        for network, values in zip(self._networks, features, strict=True):
            source = CachedPixels(values[:, None].cpu().numpy(), rows)
            split = SplitFeatures(source, *labels, self._device)
            members += [head.predict(split, BATCH) for head in network.heads]
        unfamiliar = self._detector.unfamiliar(images, features).numpy() if self._detector else None
        return _table(self.card, members, unfamiliar)


def _table(
    card: Card, members: Sequence[Predictions], unfamiliar: NDArray[np.bool_] | None
) -> pd.DataFrame:
    """Join the members' predictions into the rows that `predict` returns."""
    graded = card.decoder(averaged(members) if members[1:] else members[0])
    flagged = np.zeros(len(graded.image), bool) if unfamiliar is None else unfamiliar
    threshold = math.inf if card.conformal_threshold is None else card.conformal_threshold
    inside = rescoring.within(graded, threshold) | flagged[:, None]
    ranks = np.array(card.ranks, object)
    columns: dict[str, Any] = {
        "image": graded.image,
        "rank": ranks[graded.predicted],
        "predicted": graded.predicted,
        "lowest": ranks[inside.argmax(1)],
        "highest": ranks[::-1][inside[:, ::-1].argmax(1)],
    }
    if graded.probs is not None:
        columns |= {f"p_{k}": column for k, column in enumerate(graded.probs.T)}
    if graded.score is not None and not members[1:]:
        columns["score"] = graded.score
    if variances := [member.variance for member in members if member.variance is not None]:
        columns["variance"] = np.mean(variances, 0)
    if card.temperature and (probs := scaled(graded, card.temperature).probs) is not None:
        columns |= {f"calibrated_{k}": column for k, column in enumerate(probs.T)}
    if graded.probs is not None:
        columns["likeliest"] = ranks[graded.probs.argmax(1)]
    columns["unfamiliar"] = unfamiliar
    if referral := card.referral:
        columns["refer"] = (referral_score(graded, referral.rank) >= referral.threshold) | flagged
    return pd.DataFrame(columns)


def _framed(framing: Framing, named: Named) -> Decoded | str:
    try:
        image, found = framing.load(named[1])
        return replace(found, image=image)
    except (*UNREADABLE, TypeError) as error:
        return f"{named[0]} cannot be read: {error}"


def _named(images: Iterable[Input]) -> Iterator[Named]:
    for number, image in enumerate(images):
        if isinstance(image, Image.Image | np.ndarray):
            yield str(number), image
        elif (path := user_path(image)).is_dir():
            if (path / MANIFEST).is_file() and (path / INDEX).is_file():
                raise InputError(
                    f"{image} is a data set of shards, and holds no image files. Give the folder "
                    "that it was imported from."
                )
            if not (names := images_among(files_under(path), path)):
                raise InputError(f"{image} holds no image.")
            yield from ((str(path / name), path / name) for name in names)
        elif path.exists():
            require_utf8([str(path)], path.parent)
            yield str(path), path
        else:
            raise InputError(f"{image} does not exist. Check the path.")
