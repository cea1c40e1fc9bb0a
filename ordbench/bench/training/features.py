"""A frozen backbone's features: computed once, and shared by every head, seed and search trial."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray

from ordbench.backbones.base import Backbone
from ordbench.backbones.small_maps import multiply_small_maps
from ordbench.bench.model import TrialSettings, build_backbone, embed, snapshot
from ordbench.bench.store import Store, paths
from ordbench.bench.training.versions import libraries
from ordbench.bench.trial import Trial
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.loading.cache import FEATURES, CachedPixels
from ordbench.data.loading.shared_rows import Compute, shared_rows
from ordbench.data.loading.transfer import upload
from ordbench.files import cache_folder
from ordbench.seeds import derive_seed


def batch_for(size: tuple[int, int]) -> int:
    """Choose the batch size by the image size alone, as a feature's last bits depend on it."""
    return 128 if size[0] * size[1] <= 64 * 64 else 32


class Precomputed(Backbone):
    """Stands in for the backbone that the features came from."""

    def __init__(self, out_features: int) -> None:
        super().__init__((0, 0), self.Config())
        self.out_features = out_features
        self.freeze()

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features


@dataclass(frozen=True)
class FrozenBackbone:
    backbone: Backbone
    weights: bytes
    """Its weights, as a safetensors file."""
    digest: str
    origin: str
    """Describes all but the weights that decides what it computes."""

    @classmethod
    def of(
        cls, trial: Trial, settings: TrialSettings, size: tuple[int, int], train: SplitImages
    ) -> "FrozenBackbone":
        """Build it, or reuse the latest: building and hashing one takes longer than most heads."""
        options = settings.backbone.config.model_dump(mode="json")
        options["weights"] = settings.weights_digest
        plugin = settings.backbone.plugin
        code = (trial.backbone, plugin and plugin.digest, trial.revisions["backbone"])
        seed = trial.seed if settings.backbone_follows_seed else None
        origin = repr((code, sorted(options.items()), settings.augment.output_size(size), seed))
        key = (origin, train.device, seed is not None and (trial.dataset, trial.fold, trial.share))
        if key not in _latest:
            _latest.clear()
            backbone = build_backbone(settings, trial.seed, size).to(train.device)
            if trial.weights_digest is None:
                backbone.prepare(train.in_order(settings.train.batch_size))
            weights = safetensors.torch.save(snapshot(backbone, "backbone."), {"ordbench": "1"})
            multiply_small_maps(backbone)
            _latest[key] = cls(backbone, weights, hashlib.sha256(weights).hexdigest(), origin)
        return _latest[key]

    def features(
        self,
        trial: Trial,
        settings: TrialSettings,
        split: SplitImages,
        training: bool,
        store: Store | None,
    ) -> SplitFeatures:
        """Compute or look up a split's features. With a `store`, nodes exchange them through it."""
        assert isinstance(split.source, CachedPixels)
        pixels, rows = split.source.pixels, split.source.rows
        augment = settings.augment
        views = trial.views if training else 0
        if views:
            augment = augment.model_copy(update={"tta": False})
        else:
            flips = {"hflip": augment.hflip, "vflip": augment.vflip} if augment.tta else {}
            augment = Augment(resize=augment.resize, crop=augment.crop, tta=augment.tta, **flips)
        precision = settings.train.precision
        recipe = (self.digest, self.origin, augment.changed(), views, precision)
        revisions = (trial.revisions["loading"], trial.revisions["features"])
        machine = (split.device.type, torch.get_num_threads(), libraries())
        key = hashlib.sha256(repr((recipe, revisions, machine)).encode()).hexdigest()[:20]
        name = f"{trial.dataset}.{key}"

        batch = batch_for(augment.output_size(pixels.shape[1:3]))

        @torch.no_grad()
        def compute(part: slice) -> NDArray[np.float32]:
            columns: list[list[torch.Tensor]] = [[] for _ in range(views or 1)]
            generator = torch.Generator().manual_seed(derive_seed(part.start, "views"))
            for values in upload(np.array(pixels[part]), split.device).split(batch):
                images = split.as_inputs(values)
                for column in columns:
                    seen = augment(images, generator) if views else augment.for_evaluation(images)
                    seen = seen.contiguous(memory_format=torch.channels_last)
                    each = [embed(self.backbone, copy, precision) for copy in augment.flipped(seen)]
                    column.append(torch.stack(each).mean(0))
            return torch.stack([torch.cat(column) for column in columns], 1).cpu().numpy()

        shape = (len(pixels), views or 1, self.backbone.out_features)
        source = compute if store is None else partial(_through_store, store, name, compute)
        array = shared_rows(cache_folder() / FEATURES / f"{name}.f32", shape, rows, source)
        labels = (split.images, split.groups, split.ranks)
        return SplitFeatures(CachedPixels(array, rows), *labels, split.device)


_latest: dict[object, FrozenBackbone] = {}


def _through_store(store: Store, name: str, compute: Compute, part: slice) -> NDArray[np.float32]:
    file = paths.features(name, part.start)
    with suppress(safetensors.SafetensorError):  # A damaged one costs only time.
        if content := store.files.read(file):
            return safetensors.numpy.load(content)["features"]
    values = compute(part)
    store.files.write(file, safetensors.numpy.save({"features": values}, {"ordbench": "1"}))
    return values
