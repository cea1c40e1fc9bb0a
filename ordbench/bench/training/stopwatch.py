"""Measures where a trial's time goes."""

import time
from collections import defaultdict
from typing import Literal

Phase = Literal["start-up", "features", "input", "model", "evaluation", "saving"]


class Stopwatch:
    """Adds up the seconds of each phase. A GPU's work counts where the host waits for it."""

    def __init__(self) -> None:
        self.seconds: dict[Phase, float] = defaultdict(float)
        self._last = time.perf_counter()

    def lap(self, phase: Phase) -> None:
        """Count the time since the last lap as spent on `phase`."""
        now = time.perf_counter()
        self.seconds[phase] += now - self._last
        self._last = now
