"""Tells images that are unlike the training images, by their Mahalanobis distance from them.

The distance is taken in three spaces, and any of them may flag an image. One holds the backbone's
features, scaled to unit length. The others hold colours and texture, of the whole image and of its
parts, since a network that was trained from scratch ignores whatever its images do not vary in.
Stored detectors depend on `appearance` and `direction`, so changing those needs a new format.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from ordbench.bench.model.tensors import to_safetensors, under

FAMILIAR_SHARE = 0.995
"""The share of held-out images that lies within the limit of one space."""
RIDGE = 0.01
"""This share of the mean variance is added in every direction, so that none counts too much."""
MOST_AXES = 512
GRIDS = (1, 3)
"""For each space of appearance, the number of cells along an image's side."""
_SCALES = 4
_TEXTURE_WEIGHT = 0.2
"""Gives the logarithms of texture about the spread that colours have."""
_PARTS = 5


def appearance(images: Tensor) -> list[Tensor]:
    """Describe (N, 3, H, W) images on each of GRIDS, by their cells' colour and texture.

    Texture is the mean step between neighbouring pixels, down and across, in brightness and in two
    colour differences. It is measured again each time that the image is halved.
    """
    red, green, blue = images.unbind(1)
    channels = torch.stack([(red + green + blue) / 3, red - green, blue - (red + green) / 2], 1)
    steps = []
    for _ in range(_SCALES):
        for side in (2, 3):  # Repeating the last pixel keeps a side of one pixel from vanishing.
            steps.append(channels.diff(dim=side, append=channels.narrow(side, -1, 1)).abs())
        channels = functional.avg_pool2d(channels, 2, ceil_mode=True)

    def on_grid(cells: int) -> Tensor:
        colours = functional.adaptive_avg_pool2d(images, cells)
        texture = torch.cat([functional.adaptive_avg_pool2d(step, cells) for step in steps], 1)
        return torch.cat([colours, _TEXTURE_WEIGHT * (texture + 1 / 255).log()], 1).flatten(1).cpu()

    return [on_grid(cells) for cells in GRIDS]


def direction(features: Tensor) -> Tensor:
    """Scale features to unit length. A short vector would lie near the mean in any direction."""
    return functional.normalize(features.nan_to_num(0, 0, 0)).cpu()


def is_blank(images: Tensor) -> Tensor:
    return (images == images[:, :, :1, :1]).flatten(1).all(1).cpu()


@dataclass(frozen=True)
class Ellipsoid:
    """The region in which familiar images lie. Its distances are 1 at its surface."""

    mean: Tensor
    axes: Tensor
    """(R, D), the training points' principal axes."""
    radii: Tensor
    """(R + 1,), along each axis, and then in all other directions."""

    @classmethod
    def fit(cls, train: Tensor, groups: Tensor, val: Tensor) -> Self:
        """Take the shape from (N, D) training points, and the size from held-out points.

        Validation sets the size, but a small split may set it too low by chance. So each fifth of
        the training groups is also measured against the rest, and the larger size is taken.
        """
        shape = cls._around(train)
        held_out = [shape.distances(val)]
        parts = groups % _PARTS
        if len(numbers := parts.unique()) > 1:
            each = [cls._around(train[parts != n]).distances(train[parts == n]) for n in numbers]
            held_out.append(torch.cat(each))
        size = max(1.0, *(float(distances.quantile(FAMILIAR_SHARE)) for distances in held_out))
        return replace(shape, radii=size * shape.radii)

    @classmethod
    def _around(cls, points: Tensor) -> Self:
        """Fit the ellipsoid of one standard deviation."""
        mean, width = points.mean(0), points.shape[1]
        _, lengths, axes = torch.linalg.svd((points - mean).double(), full_matrices=False)
        variances = lengths.square() / len(points)
        rest = variances[MOST_AXES:].sum(0, keepdim=True) / max(width - MOST_AXES, 1)
        ridge = (RIDGE * variances.sum() / width).clamp_min(1e-10)  # All points may be equal.
        radii = (torch.cat([variances[:MOST_AXES], rest]) + ridge).sqrt()
        return cls(mean, axes[:MOST_AXES].float().contiguous(), radii.float())

    def distances(self, points: Tensor) -> Tensor:
        centred = points - self.mean
        along = centred @ self.axes.T
        across = (centred - along @ self.axes).norm(dim=1, keepdim=True)
        return (torch.cat([along, across], 1) / self.radii).norm(dim=1)


@dataclass(frozen=True)
class Detector:
    appearance: Sequence[Ellipsoid]
    """One for each of GRIDS."""
    features: Sequence[Ellipsoid]
    """One for each of the model's backbones, or none if they could not be run at export."""
    knows_blanks: bool
    """Whether blank images are common in training. If not, they are unfamiliar in any colour."""

    def unfamiliar(self, images: Tensor, features: Sequence[Tensor]) -> Tensor:
        """Flag images, given each backbone's features of them. Their distances are averaged."""
        distances = _distances(self.appearance, appearance(images))
        if self.features:
            on_features = _distances(self.features, [direction(values) for values in features])
            distances = torch.cat([distances, on_features.mean(0, keepdim=True)])
        flags = (distances > 1).any(0)
        return flags if self.knows_blanks else flags | is_blank(images)

    def to_bytes(self) -> bytes:
        tensors = {
            f"{number}.{field.name}": getattr(region, field.name)
            for number, region in enumerate([*self.appearance, *self.features])
            for field in fields(Ellipsoid)
        }
        return to_safetensors(tensors | {"knows_blanks": torch.tensor(self.knows_blanks)})

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        tensors = safetensors.torch.load(content)
        knows_blanks = bool(tensors.pop("knows_blanks"))
        numbers = range(len(tensors) // len(fields(Ellipsoid)))
        regions = [Ellipsoid(**under(f"{number}.", tensors)) for number in numbers]
        return cls(regions[: len(GRIDS)], regions[len(GRIDS) :], knows_blanks)


def _distances(regions: Sequence[Ellipsoid], points: Sequence[Tensor]) -> Tensor:
    pairs = zip(regions, points, strict=True)
    return torch.stack([region.distances(values) for region, values in pairs])
