"""From any image file to upright 8-bit RGB pixels of one size."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from ordbench.data.borders import without_borders
from ordbench.data.listing import Member, Source

Fit = Literal["stretch", "crop", "pad"]
UNREADABLE = (OSError, ValueError, SyntaxError, EOFError)
"""What Pillow raises for a bad file."""
BACKGROUND = (0, 0, 0)
MOST_PIXELS = 150_000_000
_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "GIF", "WEBP", "PPM")
"""Named, as Pillow would hand a PostScript file called x.png to Ghostscript."""
_RESAMPLE = Image.Resampling.BICUBIC
_HEADROOM = 1.5
"""A JPEG is decoded at no less than this many times the final size."""

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MOST_PIXELS rules.


@dataclass(frozen=True)
class Framing:
    size: tuple[int, int]
    """(height, width)"""
    fit: Fit = "stretch"
    crop_borders: bool = False
    bits: int | None = None
    """What white is in files of more than 8 bits. By default each file's own values decide."""


def upright_size(source: Source) -> tuple[int, int]:
    """(height, width)"""
    with _open(source) as image:
        on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if on_its_side else (image.height, image.width)


def load_image(source: "Source | Image.Image", framing: Framing) -> tuple[Image.Image, int | None]:
    """The image, and the bits that it was scaled by if it had more than 8.

    It is decoded to its end, as Pillow's `verify` passes a truncated JPEG.
    """
    height, width = framing.size
    with source.copy() if isinstance(source, Image.Image) else _open(source) as opened:
        least = round(_HEADROOM * max(height, width))
        opened.draft(None, (least, least))
        image, bits = _to_rgb(ImageOps.exif_transpose(opened), framing.bits)
    image.info.clear()  # Profiles and metadata stay out of the shards.
    if framing.crop_borders:
        image = without_borders(image)
    if framing.fit == "crop":
        return ImageOps.fit(image, (width, height), _RESAMPLE), bits
    if framing.fit == "pad":
        return ImageOps.pad(image, (width, height), _RESAMPLE, BACKGROUND), bits
    return image.resize((width, height), _RESAMPLE), bits


def _open(source: Source) -> Image.Image:
    too_large = ValueError(f"it has more than {MOST_PIXELS:,} pixels, the limit. Shrink it")
    try:
        if isinstance(source, Member):
            image = Image.open(io.BytesIO(source.read_bytes()), formats=_FORMATS)
        elif isinstance(source, Path):
            if source.exists() and not source.is_file():  # Opening a pipe would wait for ever.
                raise ValueError("it is no regular file")
            image = Image.open(source, formats=_FORMATS)
        else:
            return Image.fromarray(source)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise ValueError(f"it is none of {', '.join(_FORMATS)}") from None
    if image.width * image.height > MOST_PIXELS:
        image.close()
        raise too_large
    return image


def _to_rgb(image: Image.Image, bits: int | None) -> tuple[Image.Image, int | None]:
    if image.mode == "F" or image.mode.startswith("I"):
        return _to_eight_bits(np.asarray(image), bits)
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB"), None


def _to_eight_bits(values: NDArray[np.generic], bits: int | None) -> tuple[Image.Image, int]:
    """By default by the least of 8, 12 or 16 bits that holds the values. Pillow clips at 255."""
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
        raise ValueError("its pixels are floating-point, negative or wider than 16 bits")
    bits = bits or next(depth for depth in (8, 12, 16) if int(values.max()) < 2**depth)
    if int(values.max()) >= 2**bits:
        raise ValueError(f"its brightest pixel, {values.max()}, does not fit in --bits {bits}")
    levels = np.rint(np.arange(2**bits) * 255 / (2**bits - 1)).astype(np.uint8)
    return Image.fromarray(levels[values]).convert("RGB"), bits
