"""Measures one trial's peak memory, in a process that may have trained others before it."""

import ctypes
import platform
import re
from contextlib import suppress
from pathlib import Path

import torch

_PROCESS = Path("/proc/self")


class PeakMemory:
    """Measures from now on: the tensors on a GPU, or else the whole process, which needs Linux."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._is_reset = False
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
            return
        if platform.libc_ver()[0] == "glibc":  # What earlier trials have freed would count too.
            ctypes.CDLL(None).malloc_trim(0)
        with suppress(OSError):
            (_PROCESS / "clear_refs").write_text("5")  # 5 resets the peak.
            self._is_reset = True

    def megabytes(self) -> int | None:
        if self._device.type == "cuda":
            return round(torch.cuda.max_memory_allocated(self._device) / 1e6)
        status = (_PROCESS / "status").read_text() if self._is_reset else ""
        found = re.search(r"VmHWM:\s*(\d+) kB", status)
        return round(int(found[1]) * 1024 / 1e6) if found else None
