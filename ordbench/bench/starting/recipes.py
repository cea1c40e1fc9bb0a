"""The backbones that `ordbench init` chooses from, each with a way to train it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import torch

from ordbench.backbones import create_backbone
from ordbench.bench.model.model import has_bfloat16
from ordbench.bench.running.progress import Observer
from ordbench.data.manifest import Dataset
from ordbench.errors import describe_error

HEADS = ("softmax", "clm", "gp", "cnnpor", "unimodal")
LARGEST_FROM_SCRATCH = 64
"""Up to this side, a small network trains quickly, and a pretrained one is of little use."""
SIDE_ON_A_CPU = 112
"""A CPU trains on no larger images. A frozen backbone sees each only once, and takes them whole."""
MOST_EPOCHS = 20
RESNET = "resnet18.a1_in1k"
Keys = Mapping[str, object]


@dataclass(frozen=True)
class Recipe:
    """A backbone, and the sweep file's keys that suit it."""

    title: str
    backbone: Keys
    train: Keys
    """The keys of `train` that hold with or without a search, except for the epochs."""
    untuned: Keys
    """The values that take the place of a search."""
    epochs: int
    fewest_epochs: int
    """How far `epochs` may be cut to save time."""
    space: Keys = field(default_factory=dict)
    resize: int | None = None

    @property
    def is_frozen(self) -> bool:
        return bool(self.backbone.get("frozen"))

    @property
    def heads(self) -> list[str]:
        """List the heads. cnnpor differs from softmax only by what it teaches the backbone."""
        return [head for head in HEADS if not (self.is_frozen and head == "cnnpor")]


def recipes_for(dataset: Dataset, device: torch.device, observer: Observer) -> list[Recipe]:
    """List the recipes that suit a data set and can run here. The first one wins a tie."""
    size = dataset.manifest.size
    images = min(sum(fold.counts["train"]) for fold in dataset.manifest.folds)
    batch_size = 32 if images >= 500 else 16
    if max(size) <= LARGEST_FROM_SCRATCH:
        return [_from_scratch("small_cnn", images, {"batch_size": batch_size})]
    precision = {"precision": "bfloat16"} if has_bfloat16(device) else {}
    train = {"batch_size": batch_size, **precision}
    from_scratch = _from_scratch("maxpool_cnn", images, train)
    if device.type == "cpu" and size[0] * size[1] > SIDE_ON_A_CPU**2:
        title = f"{from_scratch.title} at {SIDE_ON_A_CPU} px"
        from_scratch = replace(from_scratch, title=title, resize=SIDE_ON_A_CPU)
    try:
        create_backbone("timm", size, model=RESNET, pretrained=True)
    except Exception as error:  # A download fails in many ways.
        observer.note(f"Warning: {RESNET} cannot be fetched ({describe_error(error)}).")
        return [from_scratch]
    if device.type == "cpu":  # Even at 64 px, fine-tuning is several times slower than maxpool_cnn.
        return [_frozen(images, train), from_scratch]
    return [_fine_tuned(images, train), _frozen(images, train), from_scratch]


def _frozen(images: int, train: Keys) -> Recipe:
    return Recipe(
        title="a frozen ImageNet ResNet-18",
        backbone={"name": "timm", "model": RESNET, "pretrained": True, "frozen": True},
        train={**train, "batch_size": 64} if images >= 2000 else train,
        untuned={"lr": 0.004, "weight_decay": 0.05, "ema_decay": 0.98},
        epochs=MOST_EPOCHS,
        fewest_epochs=_epochs_to_see(50_000, images, at_least=2),
    )


def _fine_tuned(images: int, train: Keys) -> Recipe:
    return Recipe(
        title="a fine-tuned ImageNet ResNet-18",
        backbone={"name": "timm", "model": RESNET, "pretrained": True},
        train={**train, **_END_TO_END},
        untuned={"lr": 0.001},
        epochs=10,
        fewest_epochs=min(_epochs_to_see(10_000, images, at_least=2), 10),
        space={"train.lr": {"log": [0.00003, 0.003]}},
    )


def _from_scratch(name: str, images: int, train: Keys) -> Recipe:
    return Recipe(
        title=f"{name} from scratch",
        backbone={"name": name},
        train={**train, **_END_TO_END},
        untuned={"lr": 0.003},
        epochs=_epochs_to_see(30_000, images, at_least=6),
        fewest_epochs=_epochs_to_see(20_000, images, at_least=2),
        space={"train.lr": {"log": [0.0005, 0.02]}},
    )


_END_TO_END = {
    "optimizer": "adamw",
    "weight_decay": 0.1,
    "schedule": "cosine",
    "warmup_epochs": 0.5,
}


def _epochs_to_see(total: int, images: int, at_least: int) -> int:
    """Count the epochs over `images` in which a model sees `total` images."""
    return min(max(math.ceil(total / images), at_least), MOST_EPOCHS)
