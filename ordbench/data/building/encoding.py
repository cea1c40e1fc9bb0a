"""Decodes and resizes each image once, and appends it as a PNG to a scratch file, the spool."""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO

from ordbench.data.building.near_copies import thumbnail
from ordbench.data.decoding import UNREADABLE, upright_size
from ordbench.data.images import Framing
from ordbench.data.listing import Item
from ordbench.data.options import Fit
from ordbench.data.workers import map_in_order, usable_cores

LARGEST_KEPT_SIZE = 256
NOTICEABLE_DISTORTION = 1.25


@dataclass(frozen=True, slots=True)
class Encoded:
    item: Item
    pixel_digest: str
    blank: bool
    bits: int | None
    thumbnail: bytes
    has_more_pages: bool
    distortion: float
    """The factor by which stretching changes its proportions, or would change them."""
    fit: Fit
    is_resized: bool
    length: int
    offset: int = 0

    def png(self, spool: IO[bytes]) -> bytes:
        spool.seek(self.offset)
        return spool.read(self.length)


def natural_size(items: Sequence[Item]) -> tuple[int, int]:
    """Return the images' size if all have the same small one, and otherwise 256 × 256."""
    sizes = set()
    for item in items:
        with suppress(*UNREADABLE):  # Reported when it is decoded.
            sizes.add(size := upright_size(item.source))
            if len(sizes) > 1 or max(size) > LARGEST_KEPT_SIZE:
                return LARGEST_KEPT_SIZE, LARGEST_KEPT_SIZE
    return sizes.pop() if sizes else (LARGEST_KEPT_SIZE, LARGEST_KEPT_SIZE)


def encode_all(
    items: Sequence[Item],
    framing: Framing,
    may_pad: bool,
    spool: IO[bytes],
    on_image: Callable[[], None],
) -> tuple[list[Encoded], list[str], Framing]:
    """Return the images that could be read, what is wrong with the others, and their framing.

    The images settle the scale of 16-bit files if `framing` has none, and with `may_pad` the fit.
    Only those that were encoded in another way before that was settled are decoded twice.
    """

    def encoded(chosen: Iterable[Item]) -> Iterator[Encoded | str]:
        cores = usable_cores()
        for result in map_in_order(lambda item: _encode(item, framing), chosen, cores, 8 * cores):
            if isinstance(result, str):
                yield result
            else:
                yield replace(result[0], offset=spool.tell())
                spool.write(result[1])

    results = []
    for result in encoded(items):
        results.append(result)
        if may_pad and isinstance(result, Encoded) and result.distortion > NOTICEABLE_DISTORTION:
            framing = replace(framing, fit="pad")
        on_image()
    read = {row: image for row, image in enumerate(results) if isinstance(image, Encoded)}
    if framing.bits is None and (depths := {image.bits for image in read.values() if image.bits}):
        framing = replace(framing, bits=max(depths), bits_are_found=True)
    outdated = [
        row
        for row, image in read.items()
        if image.bits not in (None, framing.bits)
        or (image.fit != framing.fit and image.distortion > 1)
    ]
    for row, result in zip(outdated, encoded(items[row] for row in outdated), strict=True):
        results[row] = result
    problems = [result for result in results if isinstance(result, str)]
    return [result for result in results if isinstance(result, Encoded)], problems, framing


def _encode(item: Item, framing: Framing) -> tuple[Encoded, bytes] | str:
    try:
        image, found = framing.load(item.source)
    except UNREADABLE as error:
        return f"{item.image} cannot be read: {error}"
    image.save(png := io.BytesIO(), "PNG", compress_level=3)
    pixels = image.tobytes()
    described = Encoded(
        item,
        pixel_digest=hashlib.sha256(pixels).hexdigest(),
        blank=pixels == pixels[:3] * (len(pixels) // 3),
        bits=found.bits,
        thumbnail=thumbnail(image),
        has_more_pages=found.has_more_pages,
        distortion=framing.distortion(found.image),
        fit=framing.fit,
        is_resized=found.image.size != image.size,
        length=png.tell(),
    )
    return described, png.getvalue()
