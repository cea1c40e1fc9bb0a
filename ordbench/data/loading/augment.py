"""Augments whole batches on their device, with random parameters for each image."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import torch
from pydantic import (
    Field,
    InstanceOf,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SerializationInfo,
    field_serializer,
    field_validator,
    model_validator,
)
from torch import Tensor
from torch.nn import functional as F

from ordbench.data.loading import colour
from ordbench.data.loading.user_augmentation import AUGMENTATIONS, Augmentation
from ordbench.errors import NoEffectError, SettingError, shown, unknown
from ordbench.registry import Component, names_code
from ordbench.settings import Settings

PRESETS: dict[str, dict[str, Any]] = {
    "none": {},
    "hflip": {"hflip": True},
    "flips": {"hflip": True, "vflip": True},
    "mild": {"hflip": True, "rotate": (-10, 10), "zoom": (0.9, 1.1), "brightness": (0.8, 1.2)},
    "vargas_fundus": {
        "hflip": True,
        "vflip": True,
        "rotate": (0, 90),
        "zoom": (0.8, 1.2),
        "brightness": (0.5, 1.5),
    },
    "vargas_faces": {"hflip": True},
    "liu": {"resize": 256, "crop": 224},
}

_JITTER = {"contrast": colour.contrast, "saturation": colour.saturation, "hue": colour.hue}
_LATER_DRAWS = 2 + len(_JITTER)


def as_mapping(written: Any) -> Any:
    """Expand a preset's name. A plug-in's name stands for that plug-in alone."""
    if names_code(written) or isinstance(written, type):
        return {"custom": written}
    if isinstance(written, str) and written not in PRESETS:
        raise SettingError((), unknown("preset", written, PRESETS))
    return PRESETS[written] if isinstance(written, str) else written


class Augment(Settings):
    hflip: bool = False
    vflip: bool = False
    rotate: tuple[float, float] = (0.0, 0.0)
    """Degrees, anticlockwise."""
    zoom: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    brightness: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)
    shift: float = Field(0.0, ge=0, lt=1)
    """The largest shift along each axis, as a fraction of the image's side."""
    contrast: tuple[NonNegativeFloat, NonNegativeFloat] = (1.0, 1.0)
    saturation: tuple[NonNegativeFloat, NonNegativeFloat] = (1.0, 1.0)
    hue: tuple[float, float] = (0.0, 0.0)
    """Degrees on the colour wheel."""
    custom: InstanceOf[Component[Augmentation, Augmentation.Config]] | None = None
    """A plug-in, which the trainer calls after all the rest."""
    tta: bool = False
    """Whether validation, testing and prediction average the features over the flips above."""
    resize: int | None = Field(None, ge=1, le=4096)
    """Resize to this square first, in training and in evaluation."""
    crop: PositiveInt | None = None
    """Crop a square of this side: anywhere in training, and at the centre in evaluation."""

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, value: Any) -> Any:
        return as_mapping(value)

    @field_validator("custom", mode="before")
    @classmethod
    def _load_plugin(cls, written: Any) -> Any:
        return None if written is None else AUGMENTATIONS.component(written)

    @field_serializer("custom")
    def _write_plugin(self, custom: Any, info: SerializationInfo) -> Any:
        return custom and custom.written(info.exclude_defaults)

    @field_validator("rotate", "zoom", "brightness", "contrast", "saturation", "hue", mode="wrap")
    @classmethod
    def _check_range(cls, value: Any, parse: Callable[[Any], Any]) -> tuple[float, float]:
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise ValueError(f"expected a range [low, high], not {value!r}")
        low, high = parse(value)
        if low > high:
            raise ValueError(f"a range is [low, high], not {[low, high]}")
        return low, high

    @model_validator(mode="after")
    def _has_flips(self) -> Self:
        if self.tta and not (self.hflip or self.vflip):
            raise NoEffectError(("tta",), "applies only with hflip or vflip")
        return self

    def for_stage(self, written: object) -> "Augment":
        """Return the augmentation that a stage asks for, at the size of this one."""
        if written is None:
            return self
        own = as_mapping(written)
        if not isinstance(own, Mapping):
            raise SettingError((), f"expected a preset or a mapping, not {shown(written)}")
        if fixed := sorted(own.keys() & {"resize", "crop", "tta", "custom"}):
            raise SettingError((fixed[0],), "can be set only in the sweep's data.augment")
        return Augment.parse({"resize": self.resize, "crop": self.crop, **own})

    def flipped(self, images: Tensor) -> list[Tensor]:
        """Return the images as they are and, with `tta`, in each flip that training can draw."""
        copies = [images]
        for axis, flips in ((3, self.hflip), (2, self.vflip)):
            if self.tta and flips:
                copies += [copy.flip(axis) for copy in copies]
        return copies

    def output_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Return the (height, width) that the backbone sees for stored images of `size`."""
        height, width = (self.resize, self.resize) if self.resize else size
        if self.crop and self.crop > min(height, width):
            problem = f"{self.crop} exceeds the images' {height} × {width} pixels. Add a resize"
            raise SettingError(("augment", "crop"), problem)
        return (self.crop, self.crop) if self.crop else (height, width)

    def for_evaluation(self, images: Tensor) -> Tensor:
        """Apply only the resize and a central crop."""
        images = self._resized(images)
        if self.crop is None:
            return images
        top, left = ((side - self.crop) // 2 for side in images.shape[2:])
        return images[:, :, top : top + self.crop, left : left + self.crop]

    @property
    def is_random(self) -> bool:
        return bool(self.changed().keys() - {"resize"})

    def __call__(self, images: Tensor, generator: torch.Generator) -> Tensor:
        """Augment (N, 3, H, W) images in [0, 1] for training."""
        draws = self.draw(len(images), (images.shape[2], images.shape[3]), generator)
        return self.apply(images, draws.to(images.device))

    def draw(self, images: int, size: tuple[int, int], generator: torch.Generator) -> Tensor:
        """Draw one column of random parameters per image, on the CPU so that all devices agree."""
        rows = [torch.rand(5, images, generator=generator)]
        if self.crop:
            for side in (self.resize, self.resize) if self.resize else size:
                rows.append(torch.randint(side - self.crop + 1, (1, images), generator=generator))
        if (
            self.shift or self._jitter
        ):  # Drawn only if used, so that older settings keep their draws.
            rows.append(torch.rand(_LATER_DRAWS, images, generator=generator))
        return torch.cat(rows)

    @property
    def _jitter(self) -> list[str]:
        return [key for key in _JITTER if getattr(self, key) != Augment.model_fields[key].default]

    def apply(self, images: Tensor, draws: Tensor) -> Tensor:
        """Augment with the drawn parameters, without ever waiting for the device."""
        draws = draws[..., None, None, None]
        images = self._resized(images)
        later = draws[-_LATER_DRAWS:]
        if self.rotate != (0, 0) or self.zoom != (1, 1) or self.shift:
            across, down = (
                torch.where(draws[axis].flatten() < 0.5, -1, 1) if flips else 1
                for axis, flips in enumerate((self.hflip, self.vflip))
            )
            degrees = _within(self.rotate, draws[2])
            shifts = _within((-self.shift, self.shift), later[:2]) if self.shift else None
            images = _warp(images, degrees, _within(self.zoom, draws[3]), across, down, shifts)
        else:
            for axis, flips in enumerate((self.hflip, self.vflip)):
                if flips:
                    images = torch.where(draws[axis] < 0.5, images.flip(3 - axis), images)
        if self.crop:
            top, left = draws[5:7].flatten(1).long()
            all_crops = images.unfold(2, self.crop, 1).unfold(3, self.crop, 1)  # Only a view.
            images = all_crops[torch.arange(len(images), device=images.device), :, top, left]
        if self.brightness != (1, 1):
            images = colour.brightness(images, _within(self.brightness, draws[4]))
        for key, uniform in zip(_JITTER, later[2:], strict=True):
            if key in self._jitter:
                images = _JITTER[key](images, _within(getattr(self, key), uniform))
        return images

    def _resized(self, images: Tensor) -> Tensor:
        if self.resize is None or images.shape[2:] == (self.resize, self.resize):
            return images
        return F.interpolate(images, self.resize, mode="bilinear", antialias=True)


def _within(bounds: tuple[float, float], uniform: Tensor) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * uniform


def _warp(
    images: Tensor,
    degrees: Tensor,
    zoom: Tensor,
    across: Tensor | int,
    down: Tensor | int,
    shifts: Tensor | None,
) -> Tensor:
    """Flip by these signs, rotate, zoom and shift in one bilinear resampling. Fill with black."""
    angle = degrees.deg2rad()
    cos, sin = (angle.cos() / zoom).flatten(), (angle.sin() / zoom).flatten()
    aspect = images.shape[2] / images.shape[3]  # The grid spans [−1, 1] on both axes.
    zero = torch.zeros_like(cos)
    rows = [across * cos, across * -sin * aspect, zero, down * sin / aspect, down * cos, zero]
    matrices = torch.stack(rows, 1).view(-1, 2, 3)
    if shifts is not None:
        matrices[:, :, 2] = -2 * (matrices[:, :, :2] * shifts.flatten(1).T[:, None]).sum(2)
    grid = F.affine_grid(matrices, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, align_corners=False)
