"""A trial's typed settings and the model that they build. Training and export both use them."""

from ordbench.bench.model.model import Model, build_backbone, require_precision
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.model.tensors import snapshot

__all__ = ["Model", "TrialSettings", "build_backbone", "require_precision", "snapshot"]
