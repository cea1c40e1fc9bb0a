"""Decodes an image file to upright 8-bit RGB."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageSequence, PngImagePlugin, UnidentifiedImageError

from ordbench.data import dicom
from ordbench.data.depth import to_eight_bits
from ordbench.data.image_files import FORMATS, is_dicom
from ordbench.data.listing import Member, Source
from ordbench.errors import describe_error

UNREADABLE = (OSError, ValueError, SyntaxError, EOFError)
"""What is raised for a bad file."""
BACKGROUND = (0, 0, 0)
MOST_PIXELS = 150_000_000
_TOO_LARGE = f"it has more than {MOST_PIXELS:,} pixels, the limit. Shrink it"
_TAG = ExifTags.Base
_TURNS = {
    "2": Image.Transpose.FLIP_LEFT_RIGHT,
    "3": Image.Transpose.ROTATE_180,
    "4": Image.Transpose.FLIP_TOP_BOTTOM,
    "5": Image.Transpose.TRANSPOSE,
    "6": Image.Transpose.ROTATE_270,
    "7": Image.Transpose.TRANSVERSE,
    "8": Image.Transpose.ROTATE_90,
}
"""By EXIF orientation. `ImageOps.exif_transpose` fails if any other tag has a wrong type."""

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # We check MOST_PIXELS.
# Tiles of scanned slides carry colour profiles that are larger than Pillow allows by default.
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY


@dataclass(frozen=True)
class Decoded:
    image: Image.Image
    bits: int | None = None
    """The depth that it was scaled from, if the file has over 8 bits and states no true depth."""
    pages: int = 1
    """The number of pages, if the file is a stack of equal ones."""
    has_more_pages: bool = False
    """Whether further pages have other sizes, as previews do."""


def upright_size(source: Source) -> tuple[int, int]:
    """Return the (height, width) after EXIF rotation, without decoding."""
    if isinstance(source, np.ndarray):
        return source.shape[0], source.shape[1]
    with _reading(source) as file:
        if header := _dicom_header(file):
            return header.Rows, header.Columns
        image = _open(file)
        # Pillow gives a TIFF's size as it is after turning.
        on_its_side = _orientation(image) in ("5", "6", "7", "8") and image.format != "TIFF"
        return (image.width, image.height) if on_its_side else (image.height, image.width)


def patient_id(source: Source) -> str:
    """Return a DICOM file's PatientID. It is empty for any other image."""
    if isinstance(source, np.ndarray):
        return ""
    with suppress(*UNREADABLE), _reading(source) as file:  # Reported when it is decoded.
        return str((_dicom_header(file) or {}).get("PatientID") or "").strip()
    return ""


def decode(
    source: "Source | Image.Image",
    bits: int | None,
    least_side: int,
    assumed_bits: int | None = None,
    page: int | None = None,
    dicom_revision: int = dicom.REVISION,
) -> Decoded:
    """Decode one page of a file to its end, because Pillow's `verify` passes a truncated JPEG.

    Args:
        source: A file, or pixels.
        bits: The true depth of a 16-bit file, whatever the file states.
        least_side: A JPEG may be decoded at a reduced scale, down to this side.
        assumed_bits: The depth of a file that states none. By default its brightest pixel decides.
        page: The page to read of a stack, from 1. By default the first.
        dicom_revision: The rules by which a DICOM file is read.
    """
    if isinstance(source, np.ndarray | Image.Image):
        image = Image.fromarray(source) if isinstance(source, np.ndarray) else source.copy()
        return Decoded(*_as_rgb(_upright(image, _orientation(image)), bits or assumed_bits))
    with _reading(source) as file:
        if header := _dicom_header(file):
            frames = int(header.get("NumberOfFrames") or 1)
            index = _page_index(page, frames)
            pixels, depth = dicom.frame(file, index, bits, assumed_bits, dicom_revision)
            return Decoded(Image.fromarray(pixels).convert("RGB"), depth, frames)
        opened = _open(file)
        # The further pictures of a camera's MPO file are previews.
        has_more = getattr(opened, "is_animated", False) and opened.format != "MPO"
        stack = _equal_pages(opened) if has_more else [0]
        if has_more:
            opened.seek(stack[_page_index(page, len(stack))])
        opened.draft(None, (least_side, least_side))
        image, depth = _current_page(opened, file, bits, assumed_bits)
        return Decoded(image, depth, len(stack), has_more and len(stack) == 1)


def _equal_pages(opened: Image.Image) -> list[int]:
    """Find the pages that have the first one's size."""
    if opened.format != "TIFF":  # An animation's frames all have one size.
        return list(range(getattr(opened, "n_frames", 1)))
    sizes = [page.size for page in ImageSequence.Iterator(opened)]
    return [index for index, size in enumerate(sizes) if size == sizes[0]]


def _page_index(page: int | None, pages: int) -> int:
    if page is None or pages == 1:
        return 0
    if page > pages:
        raise ValueError(f"it has {pages:,} pages, too few for --page {page}")
    return page - 1


def _current_page(
    opened: Image.Image, file: IO[bytes], bits: int | None, assumed_bits: int | None
) -> tuple[Image.Image, int | None]:
    tiff = dict(getattr(opened, "tag_v2", {}))
    if _has_deep_colour(opened, file, tiff):
        colours, bits = _deep_colour(opened, file, tiff, bits or assumed_bits)
        return _as_rgb(_upright(colours, _orientation(opened)), None)[0], bits
    stored_bits = tiff.get(_TAG.BitsPerSample, (None,))[0]
    if stored_bits == 8 and tiff.get(_TAG.SampleFormat, (1,))[0] == 2:
        raise ValueError("its pixels are signed bytes")
    opened.load()  # This turns a TIFF upright, and removes its orientation.
    declared = 12 if stored_bits == 12 else None
    image, bits = _as_rgb(_upright(opened, _orientation(opened)), bits or declared or assumed_bits)
    if bits and tiff.get(_TAG.PhotometricInterpretation) == 0:  # Pillow inverts only up to 8 bits.
        image = image.point(lambda level: 255 - level)
    return image, None if declared else bits


def _has_deep_colour(opened: Image.Image, file: IO[bytes], tiff: dict[int, Any]) -> bool:
    """Look for 16 bits per channel, of which Pillow would keep only the upper 8."""
    if opened.mode not in ("RGB", "RGBA", "LA"):
        return False
    if opened.format == "PNG":
        file.seek(24)  # The bit depth in the header.
        return file.read(1) == b"\x10"
    return tiff.get(_TAG.BitsPerSample, (8,))[0] == 16


def _deep_colour(
    opened: Image.Image, file: IO[bytes], tiff: dict[int, Any], bits: int | None
) -> tuple[Image.Image, int]:
    import imagecodecs

    file.seek(0)
    content = file.read()
    values: NDArray[Any] = (
        imagecodecs.tiff_decode(content, index=opened.tell())
        if tiff
        else imagecodecs.png_decode(content)
    )
    if tiff.get(_TAG.PlanarConfiguration) == 2:
        values = np.moveaxis(values, 0, -1)
    colours, bits = to_eight_bits(values[..., :3] if values.shape[2] > 2 else values[..., 0], bits)
    image = Image.fromarray(colours)
    if opened.mode != "RGB":
        image.putalpha(Image.fromarray(to_eight_bits(values[..., -1], None)[0]))
    return image, bits


def _as_rgb(image: Image.Image, bits: int | None) -> tuple[Image.Image, int | None]:
    if image.mode == "F" or image.mode.startswith("I"):
        grey, bits = to_eight_bits(np.asarray(image), bits)
        return Image.fromarray(grey).convert("RGB"), bits
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB"), None


def _orientation(image: Image.Image) -> str:
    return str(image.getexif().get(_TAG.Orientation))


def _upright(image: Image.Image, orientation: str) -> Image.Image:
    return image.transpose(_TURNS[orientation]) if orientation in _TURNS else image


@contextmanager
def _reading(source: Path | Member) -> Iterator[IO[bytes]]:
    """Open a file, and turn whatever a decoder raises in the block into one of UNREADABLE."""
    if isinstance(source, Path) and source.exists() and not source.is_file():
        raise ValueError("it is not a regular file")  # Opening a pipe would wait for ever.
    try:
        with (
            source.open("rb") if isinstance(source, Path) else io.BytesIO(source.read_bytes()) as f
        ):
            yield f
    except Image.DecompressionBombError:
        raise ValueError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise ValueError("it is neither DICOM nor an image that Pillow can decode") from None
    except UNREADABLE:
        raise
    except Exception as error:
        raise ValueError(describe_error(error)) from None


def _dicom_header(file: IO[bytes]) -> Any:
    start = file.read(132)
    file.seek(0)
    if not is_dicom(start):
        return None
    header = dicom.read_header(file)
    if header.Rows * header.Columns > MOST_PIXELS:
        raise ValueError(_TOO_LARGE)
    return header


def _open(file: IO[bytes]) -> Image.Image:
    image = Image.open(file, formats=FORMATS)
    if image.width * image.height > MOST_PIXELS:
        raise ValueError(_TOO_LARGE)
    return image
