"""A benchmarking harness for deep ordinal image classification."""

import importlib
from types import ModuleType

__version__ = "0.1.0"


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage on first use, so that `import ordbench` does not load torch."""
    if name in ("backbones", "bench", "data", "heads", "reports"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
