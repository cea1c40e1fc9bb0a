"""A frozen backbone, which is built or loaded once and stored once for all the trials on it."""

import hashlib
from dataclasses import dataclass

import safetensors.torch
import torch

from ordbench.backbones import Backbone
from ordbench.backbones.small_maps import multiply_small_maps
from ordbench.bench.model.model import build_backbone
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.model.tensors import snapshot, to_safetensors, under
from ordbench.bench.store import Store, paths
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import SplitImages
from ordbench.errors import InputError

_PREFIX = "backbone."
"""The stored tensors have the names that they have in a whole model."""


@dataclass(frozen=True)
class FrozenBackbone:
    """A backbone that no trial changes, with all that identifies what it computes."""

    module: Backbone
    weights: bytes
    """The content of its safetensors file."""
    digest: str
    """That file's SHA-256, which names it in the store."""
    description: str
    """All that decides its features, apart from the weights."""

    @classmethod
    def build(
        cls, trial: Trial, settings: TrialSettings, size: tuple[int, int], train: SplitImages
    ) -> "FrozenBackbone":
        """Build a trial's backbone for stored images of `size`, on the device of `train`."""
        seed = trial.seed if settings.backbone_follows_seed else None
        description = _describe(trial, settings, size, seed)
        prepared_on = None if seed is None else (trial.dataset, trial.fold, trial.share)
        key = (description, prepared_on, train.device)
        if key not in _latest:
            _latest.clear()
            module = build_backbone(settings, trial.seed, size).to(train.device)
            if trial.weights_digest is None:
                module.prepare(train.in_order(settings.train.batch_size))
            weights = to_safetensors(snapshot(module, _PREFIX))
            multiply_small_maps(module)
            _latest[key] = cls(module, weights, hashlib.sha256(weights).hexdigest(), description)
        return _latest[key]

    @classmethod
    def load(
        cls,
        digest: str,
        store: Store,
        trial: Trial,
        settings: TrialSettings,
        size: tuple[int, int],
        device: torch.device,
    ) -> "FrozenBackbone":
        """Load the backbone that a finished trial's weights refer to by `digest`."""
        description = _describe(trial, settings, size, seed=None)
        key = (description, digest, device)
        if key not in _latest:
            _latest.clear()
            module = build_backbone(settings, trial.seed, size)
            weights = stored_backbone(digest, store)
            module.load_state_dict(under(_PREFIX, safetensors.torch.load(weights)))
            multiply_small_maps(module.to(device))
            _latest[key] = cls(module, weights, digest, description)
        return _latest[key]


_latest: dict[object, FrozenBackbone] = {}
"""The last backbone is kept, since building and hashing one takes longer than most heads train."""


def stored_backbone(digest: str, store: Store) -> bytes:
    """Read a frozen backbone's weights from the store, and refuse them if they are damaged."""
    name = paths.frozen_backbone(digest)
    content = store.files.read(name) or b""
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(
            f"{store.location}/{name} is missing or damaged. Run the sweep to write it again, "
            "which trains nothing anew."
        )
    return content


def _describe(
    trial: Trial, settings: TrialSettings, size: tuple[int, int], seed: int | None
) -> str:
    backbone = settings.backbone
    options = backbone.config.model_dump(mode="json") | {"weights": settings.weights_digest}
    if backbone.config.neck_widths:  # It comes after the features.
        del options["neck"]
    code = (trial.backbone, backbone.plugin and backbone.plugin.digest, trial.revisions["backbone"])
    return repr((code, sorted(options.items()), settings.augment.output_size(size), seed))
