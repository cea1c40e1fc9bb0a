"""Settings of the interpreter, for processes that are ordbench's own."""

import gc


def collect_less_often() -> None:
    """By default the collector walks torch's half a million objects again and again as they are
    imported, which takes a quarter of the time."""
    gc.set_threshold(100_000, 20, 100)


def keep_freed_memory() -> None:
    """By default glibc hands a step's arrays back to the system, which has to clear them again for
    the next step: some 3,000 page faults, for a small ResNet."""
    import ctypes
    import platform

    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 512 << 20)
