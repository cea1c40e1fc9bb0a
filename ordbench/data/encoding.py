"""The one pass over the user's images: each is decoded, resized and spooled as a PNG."""

import hashlib
import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

from ordbench.data.images import UNREADABLE, Fit, load_image, upright_size
from ordbench.data.listing import Item

LARGEST_KEPT_SIZE = 256
_AHEAD = 256  # Images in flight, which bounds memory.


@dataclass(frozen=True)
class Encoded:
    item: Item
    pixel_digest: str
    blank: bool
    offset: int
    length: int

    def png(self, spool: IO[bytes]) -> bytes:
        spool.seek(self.offset)
        return spool.read(self.length)


def natural_size(items: Sequence[Item]) -> tuple[int, int]:
    """The images' own size if they share a small one, and otherwise the largest that is kept."""
    sizes = set()
    for item in items:
        with suppress(*UNREADABLE):  # Reported when it is decoded.
            sizes.add(upright_size(item.source))
        if len(sizes) > 1:
            break
    if len(sizes) == 1 and max(size := sizes.pop()) <= LARGEST_KEPT_SIZE:
        return size
    return LARGEST_KEPT_SIZE, LARGEST_KEPT_SIZE


def encode_all(
    items: Sequence[Item],
    size: tuple[int, int],
    fit: Fit,
    spool: IO[bytes],
    on_image: Callable[[], None],
) -> tuple[list[Encoded], list[str]]:
    """The images that could be read, and what is wrong with each of the others."""

    def encode(item: Item) -> tuple[bytes, str, bool] | str:
        try:
            image = load_image(item.source, size, fit)
        except UNREADABLE as error:
            return f"{item.image} cannot be read: {error}"
        png = io.BytesIO()
        image.save(png, "PNG", compress_level=3)
        pixels = image.tobytes()
        blank = pixels == pixels[:3] * (len(pixels) // 3)
        return png.getvalue(), hashlib.sha256(pixels).hexdigest(), blank

    def results() -> Iterator[tuple[bytes, str, bool] | str]:
        with ThreadPoolExecutor() as pool:  # Pillow releases the interpreter lock.
            for start in range(0, len(items), _AHEAD):
                yield from pool.map(encode, items[start : start + _AHEAD])

    encoded, problems = [], []
    for item, result in zip(items, results(), strict=True):
        if isinstance(result, str):
            problems.append(result)
        else:
            png, digest, blank = result
            encoded.append(Encoded(item, digest, blank, spool.tell(), len(png)))
            spool.write(png)
        on_image()
    return encoded, problems
