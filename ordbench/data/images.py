"""Frames any image as 8-bit RGB pixels of one size."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from PIL import Image, ImageOps

from ordbench.data import dicom
from ordbench.data.decoding import BACKGROUND, Decoded, decode
from ordbench.data.listing import Source
from ordbench.data.options import Fit

_RESAMPLE = Image.Resampling.BICUBIC
_HEADROOM = 1.5
"""A JPEG is decoded at no less than this many times the final size."""
_LEAST_CONTRAST = 6
"""A lit pixel is this many grey levels above the border, which is more than JPEG's noise."""
_LEAST_LIT = 0.03
"""The fraction of a row or column that must be lit. Specks and text in the border stay below it."""


@dataclass(frozen=True)
class Framing:
    size: tuple[int, int]
    """(height, width)"""
    fit: Fit = "stretch"
    crop_borders: bool = False
    bits: int | None = None
    """The true depth of 16-bit files. Without one, each file's brightest pixel decides."""
    # The repr is part of the key under which a store keeps a cohort's scores, so it omits these.
    bits_are_found: bool = field(default=False, repr=False)
    """Whether `bits` is from the pixels. A file that states its own depth then keeps that."""
    page: int | None = field(default=None, repr=False)
    """The page to read of a stack, from 1."""
    dicom_revision: int = field(default=dicom.REVISION, repr=False)

    def overridden(self, bits: int | None, page: int | None) -> Self:
        """Apply --bits and --page, where they are given."""
        framing = replace(self, page=page or self.page)
        return replace(framing, bits=bits, bits_are_found=False) if bits else framing

    def load(self, source: "Source | Image.Image") -> tuple[Image.Image, Decoded]:
        """Return the framed image, and the decoded one from before it was resized."""
        given, assumed = (None, self.bits) if self.bits_are_found else (self.bits, None)
        least_side = round(_HEADROOM * max(self.size))
        found = decode(source, given, least_side, assumed, self.page, self.dicom_revision)
        if found.pages > 1 and self.page is None:
            raise ValueError(
                f"it is a stack of {found.pages:,} pages. Choose one, as with --page 1"
            )
        found.image.info.clear()  # Profiles and metadata stay out of the shards.
        if self.crop_borders:
            found = replace(found, image=without_borders(found.image))
        return self.resized(found.image), found

    def resized(self, image: Image.Image) -> Image.Image:
        height, width = self.size
        if self.fit == "crop":
            return ImageOps.fit(image, (width, height), _RESAMPLE)
        if self.fit == "pad":
            if min(_scaled_sides(image, width, height)) <= 0.5:  # It would be rounded to nothing.
                thin = (width, 1) if image.width * height > image.height * width else (1, height)
                image = image.resize(thin, _RESAMPLE)
            return ImageOps.pad(image, (width, height), _RESAMPLE, BACKGROUND)
        return image.resize((width, height), _RESAMPLE)

    def distortion(self, image: Image.Image) -> float:
        """Return the factor, 1 or more, by which stretching changes the image's proportions."""
        ratio = image.height * self.size[1] / (image.width * self.size[0])
        return max(ratio, 1 / ratio)


def _scaled_sides(image: Image.Image, width: int, height: int) -> tuple[float, float]:
    scale = min(width / image.width, height / image.height)
    return scale * image.width, scale * image.height


def without_borders(image: Image.Image) -> Image.Image:
    """Crop the black border off a fundus photograph. An image that is too dark stays whole."""
    step = max(1, min(image.size) // 256)
    red, green, blue = np.asarray(image.reduce(step)).transpose(2, 0, 1)
    brightness = np.maximum(np.maximum(red, green), blue)
    border, bright = np.percentile(brightness[::4, ::4], [5, 90])
    lit = brightness > border + max(_LEAST_CONTRAST, 0.08 * (bright - border))
    columns, rows = (np.flatnonzero(lit.mean(axis) > _LEAST_LIT) for axis in (0, 1))
    if border > 40 or min(len(rows), len(columns)) < min(lit.shape) / 3:
        return image
    right = min(step * int(columns[-1] + 1), image.width)
    bottom = min(step * int(rows[-1] + 1), image.height)
    return image.crop((step * int(columns[0]), step * int(rows[0]), right, bottom))
