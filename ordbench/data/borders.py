"""Finding a fundus photograph inside its black borders."""

import numpy as np
from PIL import Image

_LEAST_CONTRAST = 6
"""Grey levels above the border, to clear JPEG's noise."""
_LEAST_SHARE = 0.03
"""Of a row or column. Specks and burnt-in text in the border stay below it."""


def without_borders(image: Image.Image) -> Image.Image:
    """An image that is too dark to tell is returned whole."""
    step = max(1, min(image.size) // 256)
    red, green, blue = np.asarray(image.reduce(step)).transpose(2, 0, 1)
    brightness = np.maximum(np.maximum(red, green), blue)
    border, bright = np.percentile(brightness[::4, ::4], [5, 90])
    lit = brightness > border + max(_LEAST_CONTRAST, 0.08 * (bright - border))
    columns, rows = (np.flatnonzero(lit.mean(axis) > _LEAST_SHARE) for axis in (0, 1))
    if border > 40 or min(len(rows), len(columns)) < min(lit.shape) / 3:
        return image
    right, bottom = step * (columns[-1] + 1), step * (rows[-1] + 1)
    box = (step * columns[0], step * rows[0], min(right, image.width), min(bottom, image.height))
    return image.crop(tuple(map(int, box)))  # type: ignore[arg-type]
