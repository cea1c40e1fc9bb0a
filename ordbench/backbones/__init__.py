"""Backbones: from images in [0, 1] to one feature vector each."""

from typing import TYPE_CHECKING, Any

from ordbench.registry import Entry, Registry

if TYPE_CHECKING:
    from ordbench.backbones.base import Backbone

BACKBONES: "Registry[type[Backbone]]" = Registry(
    "backbone",
    {
        "small_cnn": Entry(f"{__name__}.small_cnn:SmallCNN", "A plain net, quick on a CPU"),
        "timm": Entry(f"{__name__}.timm_model:TimmModel", "Any timm model, pretrained or not"),
    },
)


def create_backbone(name: str, image_size: tuple[int, int], **options: Any) -> "Backbone":
    """Build a backbone for images of (height, width)."""
    backbone = BACKBONES.load(name)
    config = backbone.Config.parse(options)
    built = backbone(image_size, config)
    return built.freeze() if config.frozen else built
