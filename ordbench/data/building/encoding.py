"""Decodes and resizes each image once, and appends it as a PNG to a scratch file, the spool."""

import hashlib
import io
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO

from ordbench.data.building.near_copies import thumbnail
from ordbench.data.decoding import UNREADABLE, upright_size
from ordbench.data.images import Framing
from ordbench.data.listing import Item
from ordbench.data.workers import map_in_order, usable_cores

LARGEST_KEPT_SIZE = 256


@dataclass(frozen=True, slots=True)
class Encoded:
    item: Item
    pixel_digest: str
    blank: bool
    bits: int | None
    thumbnail: bytes
    has_more_pages: bool
    distortion: float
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
    items: Sequence[Item], framing: Framing, spool: IO[bytes], on_image: Callable[[], None]
) -> tuple[list[Encoded], list[str]]:
    """Return the images that could be read, and what is wrong with each of the others."""

    def encode(item: Item) -> tuple[Encoded, bytes] | str:
        try:
            found = framing.decoded(item.source)
            image = framing.resized(found.image)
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
            is_resized=found.image.size != image.size,
            length=png.tell(),
        )
        return described, png.getvalue()

    encoded = []
    problems = []
    cores = usable_cores()
    for result in map_in_order(encode, items, cores, 8 * cores):
        if isinstance(result, str):
            problems.append(result)
        else:
            described, png = result
            encoded.append(replace(described, offset=spool.tell()))
            spool.write(png)
        on_image()
    return encoded, problems
