"""A frozen backbone's features: computed once, and shared by every head, seed and search trial."""

import hashlib
from contextlib import suppress
from functools import partial

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray

from ordbench.backbones import Backbone
from ordbench.bench.model.embedding import embed_over_flips
from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.store import Store, paths
from ordbench.bench.trial import Trial
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.loading.cache import FEATURES, CachedPixels
from ordbench.data.loading.shared_rows import Compute, shared_rows
from ordbench.data.loading.transfer import upload
from ordbench.files import cache_folder
from ordbench.seeds import derive_seed
from ordbench.versions import libraries


class Precomputed(Backbone):
    """Takes a frozen backbone's place in a model that is given its features, and passes them on."""

    def __init__(self, out_features: int) -> None:
        super().__init__((0, 0), self.Config())
        self.out_features = out_features
        self.freeze()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features


def batch_for(size: tuple[int, int]) -> int:
    """Choose the batch size by the image size alone, as a feature's last bits depend on it."""
    return 128 if size[0] * size[1] <= 64 * 64 else 32


def cached_features(
    frozen: FrozenBackbone,
    split: SplitImages,
    trial: Trial,
    settings: TrialSettings,
    *,
    views: int = 0,
    pixels_key: str | None = None,
    store: Store | None = None,
) -> SplitFeatures:
    """Look up a split's features in this node's cache, and compute those that it lacks.

    Args:
        frozen: The backbone that computes them.
        split: Images whose pixels are cached.
        trial: The trial that they are for.
        settings: That trial's settings.
        views: How many augmented copies of each image to take. With 0 it is not augmented.
        pixels_key: The name of the cached pixels, unless they are those of the trial's data set.
        store: A store through which nodes exchange the features.
    """
    assert isinstance(split.source, CachedPixels)
    pixels, rows = split.source.pixels, split.source.rows
    augment = _effective_augment(settings.augment, views)
    precision = settings.train.precision
    batch_size = batch_for(augment.output_size(pixels.shape[1:3]))

    recipe = (frozen.digest, frozen.description, augment.changed(), views, precision)
    revisions = (trial.revisions["loading"], trial.revisions["features"])
    machine = (split.device.type, torch.get_num_threads(), libraries())
    key = hashlib.sha256(repr((recipe, revisions, machine)).encode()).hexdigest()[:20]
    name = f"{pixels_key or trial.dataset}.{key}"

    @torch.no_grad()
    def compute(part: slice) -> NDArray[np.float32]:
        generator = torch.Generator().manual_seed(derive_seed(part.start, "views"))

        def one_view(images: torch.Tensor) -> torch.Tensor:
            seen = augment(images, generator) if views else augment.for_evaluation(images)
            seen = seen.contiguous(memory_format=torch.channels_last)
            return embed_over_flips(frozen.module, seen, augment, precision)

        features = []
        for values in upload(np.array(pixels[part]), split.device).split(batch_size):
            images = split.as_inputs(values)
            features.append(torch.stack([one_view(images) for _ in range(views or 1)], 1))
        return torch.cat(features).cpu().numpy()

    shape = (len(pixels), views or 1, frozen.module.out_features)
    source = compute if store is None else partial(_through_store, store, name, compute)
    array = shared_rows(cache_folder() / FEATURES / f"{name}.f32", shape, rows, source)
    labels = (split.images, split.groups, split.ranks)
    return SplitFeatures(CachedPixels(array, rows), *labels, split.device)


def _effective_augment(augment: Augment, views: int) -> Augment:
    """Drop the options that do not change the features, so that more trials share them."""
    if views:
        return augment.model_copy(update={"tta": False})
    flips = {"hflip": augment.hflip, "vflip": augment.vflip} if augment.tta else {}
    return Augment(resize=augment.resize, crop=augment.crop, tta=augment.tta, **flips)


def _through_store(store: Store, name: str, compute: Compute, part: slice) -> NDArray[np.float32]:
    """Read some rows that another node has computed, or compute them for the other nodes."""
    file = paths.features(name, part.start)
    with suppress(safetensors.SafetensorError):  # A damaged one costs only time.
        if content := store.files.read(file):
            return safetensors.numpy.load(content)["features"]
    values = compute(part)
    store.files.write(file, safetensors.numpy.save({"features": values}, {"ordbench": "1"}))
    return values
