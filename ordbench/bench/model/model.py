"""A trial's backbone and head as one module, in float32 or bfloat16, and its predictions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from ordbench.backbones import Backbone, assemble
from ordbench.bench.model.embedding import Embedding, Neck, embed_over_flips, for_head
from ordbench.bench.model.frozen.scaler import FeatureScaler
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.model.stages import stages_of
from ordbench.bench.trial import Precision, Trial
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.batches import SplitFeatures, SplitImages
from ordbench.data.manifest import Manifest
from ordbench.errors import InputError
from ordbench.files import file_digest
from ordbench.heads import FeatureMethod
from ordbench.heads.base import Head, Prediction, Stage
from ordbench.scoring.predictions import Predictions
from ordbench.seeds import derive_seed

FEATURES_AT_ONCE = 512
"""The batch size for predicting from cached features, where a call costs more than its sums."""


class Model(nn.Module):
    """Takes stored images through a backbone, any scaler, any neck and a head."""

    def __init__(
        self,
        backbone: Backbone,
        head: Head,
        augment: Augment,
        precision: Precision = "float32",
        scaler: FeatureScaler | None = None,
        neck: Neck | None = None,
        feature_method: FeatureMethod | None = None,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.scaler = scaler
        self.neck = neck
        self.head = head
        self.feature_method = feature_method
        self.augment = augment
        self.precision = precision

    @classmethod
    def build(cls, trial: Trial, manifest: Manifest) -> Self:
        """Build a trial's untrained model for the whole training split of its fold."""
        rank_counts = manifest.folds[trial.fold].counts["train"]
        return cls.of(TrialSettings.of(trial), trial.seed, manifest.size, rank_counts)

    @classmethod
    def of(
        cls,
        settings: TrialSettings,
        seed: int,
        image_size: tuple[int, int],
        rank_counts: Sequence[int],
        precomputed: Backbone | None = None,
    ) -> Self:
        """Build an untrained model. With `precomputed` as its backbone, it takes cached features.

        The parts are seeded separately, so one seed gives every head the same backbone and neck.
        """
        backbone = precomputed or build_backbone(settings, seed, image_size)
        width = backbone.out_features
        scaler = FeatureScaler(width) if settings.standardised else None
        neck = None
        if widths := settings.backbone.config.neck_widths:
            torch.manual_seed(derive_seed(seed, "neck"))
            neck = Neck(width, widths)
            width = widths[-1]
        method = None
        if chosen := settings.feature_method:
            torch.manual_seed(derive_seed(seed, "feature method"))
            method = chosen.kind(width, rank_counts, chosen.config)
        torch.manual_seed(derive_seed(seed, "head"))
        head = settings.head.kind(width, rank_counts, settings.head.config)
        if settings.train.class_weights:
            head.use_class_weights()
        if precomputed:
            return cls(backbone, head, Augment(), "float32", scaler, neck, method)
        return cls(backbone, head, settings.augment, settings.train.precision, scaler, neck, method)

    @property
    def trainable(self) -> nn.Module:
        """The part before the head that an update of the backbone trains."""
        return self.backbone if self.neck is None else self.neck

    def stages(self) -> Sequence[Stage]:
        features_train = self.neck is not None or not self.backbone.frozen
        return stages_of(self.head, self.feature_method, features_train)

    def with_head(self, head: Head) -> "Model":
        """Return a model that shares all else with this one."""
        others = (self.scaler, self.neck, self.feature_method)
        return Model(self.backbone, head, self.augment, self.precision, *others)

    def embedding(self, trains: bool) -> Embedding:
        """Return the module that takes augmented inputs to the head's features."""
        return Embedding(self.backbone, self.precision, self.scaler, self.neck, trains)

    def fit_scaler(self, train: SplitImages, batch_size: int) -> None:
        """Measure the training split's features, if the model standardises them."""
        if self.scaler:
            self.scaler.fit(map(self.backbone_features, train.in_order(batch_size)))

    def solve_head(self, train: SplitImages, batch_size: int) -> None:
        """Let the head fit itself to the training split's features, all at once."""
        self.eval()
        with torch.no_grad():
            features = torch.cat([self.features(images) for images in train.in_order(batch_size)])
        self.head.solve(features, torch.tensor(train.ranks, device=features.device))

    def features(self, images: Tensor) -> Tensor:
        """Resize and crop stored images for evaluation, and compute the head's input."""
        return for_head(self.backbone_features(images), self.scaler, self.neck)

    def backbone_features(self, images: Tensor) -> Tensor:
        """Resize and crop stored images for evaluation, and compute the backbone's own output."""
        images = self.augment.for_evaluation(images)
        return embed_over_flips(self.backbone, images, self.augment, self.precision)

    def forward(self, images: Tensor) -> Prediction:
        return self.head.predict(self.features(images))

    @torch.no_grad()
    def predict(self, split: SplitImages, batch_size: int) -> Predictions:
        """Predict every image of a split. Raise FloatingPointError if an output is NaN."""
        self.eval()
        batch_size = FEATURES_AT_ONCE if isinstance(split, SplitFeatures) else batch_size
        batches = [self(images) for images in split.in_order(batch_size)]
        rank, *outputs = (
            _joined([getattr(batch, name) for batch in batches])
            for name in ("rank", "log_probs", "score", "variance")
        )
        num_ranks = self.head.num_ranks
        if rank.shape != split.ranks.shape or not np.isin(rank, range(num_ranks)).all():
            raise ValueError(f"the head must predict one rank from 0 to {num_ranks - 1} per image")
        truth = (split.images, split.groups, split.ranks)
        return Predictions(num_ranks, *truth, rank.astype(np.int64), *outputs)


def build_backbone(settings: TrialSettings, seed: int, image_size: tuple[int, int]) -> Backbone:
    """Build a trial's backbone for stored images of (height, width)."""
    config = settings.backbone.config
    if config.weights and file_digest(Path(config.weights)) != settings.weights_digest:
        raise InputError(f"{config.weights} changed after planning. Run the sweep again.")
    torch.manual_seed(derive_seed(seed, "backbone"))
    size = settings.augment.output_size(image_size)
    backbone = assemble(settings.backbone.kind, size, config)
    if settings.train.tuned_blocks:
        backbone.freeze_all_but(settings.train.tuned_blocks)
    return backbone.to(memory_format=torch.channels_last)


def _joined(batches: Sequence[Tensor]) -> Any:
    """Join one output's batches into an array. Return None if the head lacks that output."""
    if batches[0] is None:
        return None
    values = torch.cat(list(batches))
    if values.isnan().any():
        raise FloatingPointError("the predictions hold NaN")
    return values.cpu().numpy()


def require_precision(trial: Trial, device: torch.device) -> None:
    """Refuse bfloat16 without hardware for it. A fallback to float32 would belie the trial's id."""
    if trial.train.precision == "bfloat16" and not has_bfloat16(device):
        raise InputError(
            f"train.precision is bfloat16, but this {'GPU' if device.type == 'cuda' else 'CPU'} "
            "has no instructions for it. Leave that key out, or use another machine."
        )


def has_bfloat16(device: torch.device) -> bool:
    """Say whether the device has instructions for bfloat16."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
