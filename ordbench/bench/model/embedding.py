"""The way from a model's inputs to its head's features: a backbone, any scaler and any neck."""

import itertools
from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from ordbench.backbones import Backbone
from ordbench.bench.model.frozen.scaler import FeatureScaler
from ordbench.bench.trial import Precision
from ordbench.data.loading.augment import Augment


class Neck(nn.Sequential):
    """A trainable MLP on a frozen backbone's features, with a GELU after each linear layer."""

    def __init__(self, in_features: int, widths: Sequence[int]) -> None:
        sizes = itertools.pairwise([in_features, *widths])
        super().__init__(*(layer for size in sizes for layer in (nn.Linear(*size), nn.GELU())))


class Embedding(nn.Module):
    """What a training step gets as `batch.embed`. Without `trains`, it gives no gradient."""

    def __init__(
        self,
        backbone: Backbone,
        precision: Precision,
        scaler: FeatureScaler | None,
        neck: Neck | None,
        trains: bool,
    ) -> None:
        super().__init__()
        self.backbone = backbone
        self.precision = precision
        self.scaler = scaler
        self.neck = neck
        self.trains = trains

    def forward(self, inputs: Tensor) -> Tensor:
        with nullcontext() if self.trains else torch.no_grad():
            features = embed(self.backbone, inputs, self.precision)
            return for_head(features, self.scaler, self.neck)


def for_head(features: Tensor, scaler: FeatureScaler | None, neck: Neck | None) -> Tensor:
    """Take a backbone's features to the head's."""
    features = features if scaler is None else scaler(features)
    return features if neck is None else neck(features)


def embed(backbone: Backbone, images: Tensor, precision: Precision) -> Tensor:
    """Compute the images' features in `precision`, and return them in float32."""
    if precision == "float32":
        return backbone(images)
    # A cached cast of the weights would go stale in a CUDA graph.
    with torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False):
        return backbone(images).float()


def embed_over_flips(
    backbone: Backbone, images: Tensor, augment: Augment, precision: Precision
) -> Tensor:
    """Compute the images' features. With `augment.tta`, average them over the flips."""
    each = [embed(backbone, copy, precision) for copy in augment.flipped(images)]
    return torch.stack(each).mean(0) if len(each) > 1 else each[0]
