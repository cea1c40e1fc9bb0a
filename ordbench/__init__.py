"""A benchmarking harness for deep ordinal image classification. See docs/reference/python.md."""

import importlib
from typing import TYPE_CHECKING, Any

from ordbench.api import *  # noqa: F403
from ordbench.api import __all__ as _commands
from ordbench.bench.running.progress import Observer
from ordbench.errors import InputError, StepError

if TYPE_CHECKING:
    from ordbench.bench.export.grading import load_model
    from ordbench.bench.results.frames import load_predictions, load_runs
    from ordbench.data.loading.user_augmentation import Augmentation
    from ordbench.scoring.user_metrics import Metric

__all__ = ["InputError", "Observer", "StepError", "load_model", "load_predictions", "load_runs"]
__all__ += ["Augmentation", "Metric"]
__all__ += _commands
__version__ = "0.2.0"
_HOMES = {
    "load_model": "bench.export.grading",
    "load_predictions": "bench.results.frames",
    "load_runs": "bench.results.frames",
    "Augmentation": "data.loading.user_augmentation",
    "Metric": "scoring.user_metrics",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import ordbench` loads neither torch nor pandas."""
    if name in ("backbones", "bench", "data", "heads", "reports", "scoring", "testing"):
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
