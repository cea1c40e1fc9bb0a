"""Settings of the interpreter, for processes that are ordbench's own."""

import gc


def collect_less_often() -> None:
    """By default the collector walks torch's half a million objects again and again as they are
    imported, which takes a quarter of the time."""
    gc.set_threshold(100_000, 20, 100)
