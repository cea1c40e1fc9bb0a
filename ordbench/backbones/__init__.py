"""Backbones: networks that turn each image into a feature vector."""

import importlib
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ordbench import built_ins
from ordbench.errors import InputError
from ordbench.registry import PluginRegistry, in_package

if TYPE_CHECKING:
    from ordbench.backbones.base import Backbone

__all__ = ["BACKBONES", "Backbone", "create_backbone"]

BACKBONES: "PluginRegistry[Backbone]" = PluginRegistry(
    "backbone", in_package(__name__, built_ins.BACKBONES), base=f"{__name__}:Backbone"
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
    config = backbone.Config.parse(options)
    if config.neck_widths:
        raise InputError("a neck is built by a sweep's trials, and is no part of the backbone.")
    built = assemble(backbone, image_size, config.resolved_from(Path()))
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
