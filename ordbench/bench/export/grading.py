"""Grading images with an exported model. This needs no store, Ray, MLflow or network."""

import hashlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL import Image

from ordbench.bench.export.card import CARD, Card, Member
from ordbench.bench.model import Model, TrialSettings
from ordbench.bench.model.model import has_bfloat16
from ordbench.bench.model.weights import needed_to_predict
from ordbench.data.decoding import UNREADABLE, Decoded
from ordbench.data.image_files import images_among
from ordbench.data.images import Framing
from ordbench.data.listing import files_under, require_utf8
from ordbench.data.loading.batches import SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.data.manifest import INDEX, MANIFEST
from ordbench.data.workers import map_in_order, usable_cores
from ordbench.errors import InputError, count, some
from ordbench.files import parse_record, user_path
from ordbench.reports.analysis import rescoring
from ordbench.scoring.ensembles import averaged
from ordbench.scoring.temperature import scaled
from ordbench.torch_state import default_torch_state

Input = str | Path | Image.Image | NDArray[Any]
Named = tuple[str, Path | Image.Image | NDArray[Any]]
BATCH = 32
_REMEDY = "Copy the model again, or export it again."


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
    card = parse_record(Card, (place / CARD).read_bytes(), place / CARD, _REMEDY)
    runs_code = card.plugins or any(
        member.trial.for_prediction().plugins for member in card.members
    )
    if runs_code and not trust_code:
        raise InputError(
            f"{folder} holds a plug-in's Python source, which loading would run. Read it in "
            f"{CARD}, and then give --trust-code, or trust_code=True."
        )
    target = _device(device)
    with _naming_a_missing_package():
        return Grader(card, [_load(place, card, m, target) for m in card.members], target)


class Grader:
    def __init__(self, card: Card, models: list[Model], device: torch.device) -> None:
        self.card, self.models, self._device = card, models, device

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
        with _naming_a_missing_package():
            frames = list(map(self._grade, batches))
        if not frames:
            raise InputError("there is no image to grade.")
        return pd.concat(frames, ignore_index=True)

    @default_torch_state()
    def _grade(self, batch: list[tuple[str, NDArray[np.uint8]]]) -> pd.DataFrame:
        card = self.card
        names = np.array([name for name, _ in batch], object)
        source = CachedPixels(np.stack([pixels for _, pixels in batch]), np.arange(len(batch)))
        split = SplitImages(source, names, names, np.zeros(len(batch), np.int64), self._device)
        members = [model.predict(split, BATCH) for model in self.models]
        graded = card.decoder(averaged(members) if members[1:] else members[0])
        if members[1:]:
            variances = [member.variance for member in members if member.variance is not None]
            variance = np.mean(variances, 0) if variances else None
            graded = replace(graded, score=None, variance=variance)
        threshold = math.inf if card.conformal_threshold is None else card.conformal_threshold
        inside = rescoring.within(graded, threshold)
        ranks = np.array(card.ranks, object)
        columns = {
            "image": names,
            "rank": ranks[graded.predicted],
            "predicted": graded.predicted,
            "lowest": ranks[inside.argmax(1)],
            "highest": ranks[::-1][inside[:, ::-1].argmax(1)],
        }
        if graded.probs is not None:
            columns |= {f"p_{k}": column for k, column in enumerate(graded.probs.T)}
        latent = {"score": graded.score, "variance": graded.variance}
        columns |= {name: values for name, values in latent.items() if values is not None}
        if card.temperature and (probs := scaled(graded, card.temperature).probs) is not None:
            columns |= {f"calibrated_{k}": column for k, column in enumerate(probs.T)}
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


def _load(folder: Path, card: Card, member: Member, device: torch.device) -> Model:
    path = folder / member.file
    content = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(content).hexdigest() != member.sha256:
        raise InputError(f"{path} is missing or damaged. {_REMEDY}")
    trial = member.trial.for_prediction()
    plugins = {kind: p.on_this_node(card.plugins[kind]) for kind, p in trial.plugins.items()}
    trial = trial.model_copy(update={"plugins": plugins})
    model = Model.of(TrialSettings.of(trial), trial.seed, card.framing.size, card.rank_counts)
    model.load_state_dict(needed_to_predict(safetensors.torch.load(content), trial))
    model.precision = model.precision if has_bfloat16(device) else "float32"
    return model.to(device).eval()


@contextmanager
def _naming_a_missing_package() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"the model needs a package that cannot be imported ({error}). Install it."
        ) from None


def _device(name: str) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # The device `meta` holds tensors, but no values.
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"--device {name} cannot be used ({reason}).") from None
