"""Settings of the interpreter that save time. They are only for ordbench's own processes."""

import atexit
import ctypes
import gc
import platform


def collect_less_often() -> None:
    """Search for garbage less often, and not at exit. With torch, each saves about a second."""
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)


def keep_freed_memory() -> None:
    """Stop glibc from returning a step's memory, which the next step would have to fault in."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3  # From malloc.h.
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        # Ray trains in a thread. Its heaps, of 64 MB each, are returned unless this is as large.
        ctypes.CDLL(None).mallopt(top_pad, 64 << 20)
