"""Scales pixels of more than 8 bits to 8."""

import numpy as np
from numpy.typing import NDArray


def to_eight_bits(values: NDArray[np.generic], bits: int | None) -> tuple[NDArray[np.uint8], int]:
    """Scale from `bits`, or the least of 8, 12 and 16 that fits. Return that depth too."""
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
        raise ValueError("its pixels are floating-point, negative or wider than 16 bits")
    bits = bits or next(depth for depth in (8, 12, 16) if int(values.max()) < 2**depth)
    if int(values.max()) >= 2**bits:
        raise ValueError(
            f"its brightest pixel, {values.max()}, does not fit in --bits {bits}. Give its depth"
        )
    levels = np.rint(np.arange(2**bits) * 255 / (2**bits - 1)).astype(np.uint8)
    return levels[values], bits
