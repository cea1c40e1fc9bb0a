"""Changes the colours of (N, 3, H, W) images in [0, 1], each by its own (N, 1, 1, 1) amount."""

import math

import torch
from torch import Tensor


def brightness(images: Tensor, factor: Tensor) -> Tensor:
    return (images * factor).clamp_(0, 1)


def contrast(images: Tensor, factor: Tensor) -> Tensor:
    """Scale each pixel's distance from the image's mean grey."""
    return _grey(images).mean((2, 3), keepdim=True).lerp(images, factor).clamp_(0, 1)


def saturation(images: Tensor, factor: Tensor) -> Tensor:
    """Scale each pixel's distance from its own grey."""
    return _grey(images).lerp(images, factor).clamp_(0, 1)


def hue(images: Tensor, degrees: Tensor) -> Tensor:
    """Turn each colour about the grey axis, so that 120° takes red to green."""
    angle = degrees.deg2rad()
    grey = images.mean(1, keepdim=True)
    across = (images.roll(1, 1) - images.roll(-1, 1)) / math.sqrt(3)
    return (grey + angle.cos() * (images - grey) + angle.sin() * across).clamp_(0, 1)


def _grey(images: Tensor) -> Tensor:
    """Return the (N, 1, H, W) luma of ITU-R BT.601."""
    red, green, blue = torch.split(images, 1, 1)
    return 0.299 * red + 0.587 * green + 0.114 * blue
