"""A plug-in that counts its steps on each host, and can be held in the middle of a trial."""

import os
import time
from pathlib import Path

from ordbench.heads.softmax import Softmax

STEPS_AN_EPOCH = 7
HELD_AT = 2 * STEPS_AN_EPOCH + 3


class Watched(Softmax):
    steps = 0

    def loss(self, features, ranks):
        if not self.training:  # Planning tries the loss out.
            return super().loss(features, ranks)
        home = Path.home()
        self.steps += 1
        with (home / "steps").open("ab") as count:
            count.write(b".")
        if self.steps == HELD_AT and (home / "hold").exists():
            held = home / f"held-{os.getpid()}"
            held.write_text(os.environ.get("CUDA_VISIBLE_DEVICES", ""))
            while held.exists() and (home / "hold").exists():
                time.sleep(0.05)
        return super().loss(features, ranks)
