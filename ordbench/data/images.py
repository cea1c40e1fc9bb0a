"""From any image file to upright 8-bit RGB pixels of one size."""

from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

Fit = Literal["stretch", "crop", "pad"]
Source = Path | NDArray[np.uint8]
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)
"""What Pillow raises for a bad file."""
BACKGROUND = (0, 0, 0)
_RESAMPLE = Image.Resampling.BICUBIC


def upright_size(source: Source) -> tuple[int, int]:
    """(height, width)"""
    with _open(source) as image:
        on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if on_its_side else (image.height, image.width)


def load_image(source: Source, size: tuple[int, int], fit: Fit = "stretch") -> Image.Image:
    """Decode in full, as Pillow's `verify` passes a truncated JPEG. `size` is (height, width)."""
    with _open(source) as opened:
        image = _to_rgb(ImageOps.exif_transpose(opened))
    image.info.clear()  # Profiles and metadata stay out of the shards.
    height, width = size
    if fit == "crop":
        return ImageOps.fit(image, (width, height), _RESAMPLE)
    if fit == "pad":
        return ImageOps.pad(image, (width, height), _RESAMPLE, BACKGROUND)
    return image.resize((width, height), _RESAMPLE)


def _open(source: Source) -> Image.Image:
    if isinstance(source, Path):
        # Named formats only: Pillow would hand a PostScript file called x.png to Ghostscript.
        return Image.open(source, formats=("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM"))
    return Image.fromarray(source)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(np.asarray(image))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("RGB")


def _to_eight_bits(values: NDArray[np.generic]) -> Image.Image:
    """Scale by the least of 8, 12 or 16 bits that holds the values; Pillow would clip at 255."""
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
        raise ValueError("its pixels are floating-point, negative or wider than 16 bits")
    white = next(top for top in (255, 4095, 65535) if values.max() <= top)
    return Image.fromarray(np.rint(values.astype(np.float64) * 255 / white).astype(np.uint8))
