"""Settings of the interpreter and its allocator, for processes that are ordbench's own."""

import ctypes
import gc
from contextlib import suppress

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def collect_less_often() -> None:
    """By default the collector walks torch's half a million objects again and again as they are
    imported, which takes a quarter of the time."""
    gc.set_threshold(100_000, 20, 100)


def keep_freed_memory() -> None:
    """glibc would hand each step's activations back to the kernel, and fault them in again."""
    with suppress(OSError, AttributeError, TypeError):  # Another C library.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 << 20)  # The most that it takes.
        mallopt(_TRIM_THRESHOLD, 512 << 20)
