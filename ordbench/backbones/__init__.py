"""Backbones: networks that turn each image into a feature vector."""

import importlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ordbench.registry import Entry, PluginRegistry

if TYPE_CHECKING:
    from ordbench.backbones.base import Backbone

__all__ = ["BACKBONES", "Backbone", "create_backbone"]

_BUILT_IN = {
    "small_cnn": ("small_cnn:SmallCNN", "A plain net, quick on a CPU"),
    "maxpool_cnn": ("maxpool_cnn:MaxPoolCNN", "A small net for local findings, at about 112 px"),
    "timm": ("timm_model:TimmModel", "Any timm model, pretrained or not"),
    "transformers": ("transformers_model:TransformersModel", "A Hugging Face vision model"),
    "vargas_cnn": ("vargas:VargasCNN", "Vargas et al.'s retinopathy net, for 128 px"),
    "vargas_resnet": ("vargas:VargasResNet", "Vargas et al.'s Adience ResNet, for 224 px"),
}
BACKBONES: "PluginRegistry[Backbone]" = PluginRegistry(
    "backbone",
    {name: Entry(f"{__name__}.{target}", text) for name, (target, text) in _BUILT_IN.items()},
    base=f"{__name__}:Backbone",
)


def create_backbone(
    name: "str | type[Backbone]", image_size: tuple[int, int], **options: Any
) -> "Backbone":
    """Build a backbone. Raise InputError for an unknown name or a wrong option.

    Args:
        name: The name of a built-in backbone or a plug-in, or a subclass of `Backbone`.
        image_size: The height and width of the images, in pixels.
        **options: The backbone's options, as in a sweep file.
    """
    backbone = BACKBONES.load(name)
    built = assemble(backbone, image_size, backbone.Config.parse(options).resolved_from(Path()))
    if problem := built.size_problem():
        warnings.warn(f"The backbone does not fit: {problem}", stacklevel=2)
    return built


def assemble(
    backbone: "type[Backbone]", image_size: tuple[int, int], config: "Backbone.Config"
) -> "Backbone":
    """Build a backbone from parsed options, load its weights and freeze it as they ask."""
    built = backbone(image_size, config)
    if config.weights is not None:
        built.load_weights(Path(config.weights))
    return built.freeze() if config.frozen else built


def __getattr__(name: str) -> Any:
    """Import torch on first use, so that listing backbones is instant."""
    if name in __all__:
        return getattr(importlib.import_module(f"{__name__}.base"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
