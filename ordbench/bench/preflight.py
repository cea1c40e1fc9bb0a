"""Checks that need the images or a model, made before any trial starts."""

import json
from collections.abc import Sequence
from pathlib import Path

import torch

from ordbench.backbones import create_backbone
from ordbench.bench.plan import Plan
from ordbench.bench.trial import Trial
from ordbench.data.cache import cached_pixels
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError


def preflight(plan: Plan, trials: Sequence[Trial], warm_cache: bool) -> None:
    """Build each backbone once, which also fetches its weights, and check the data sets."""
    backbones = {(t.dataset, t.backbone, json.dumps(t.options["backbone"])): t for t in trials}
    for trial in backbones.values():
        height, width = plan.data[trial.dataset].size
        options = trial.options["backbone"]
        try:
            with torch.no_grad():
                backbone = create_backbone(trial.backbone, (height, width), **options)
                backbone.eval()(torch.zeros(1, 3, height, width))
        except Exception as error:  # Models and their downloads fail in every way.
            reason = str(error).strip().partition("\n")[0]
            raise InputError(
                f"task {plan.by_id()[trial.id].task!r}: the backbone "
                f"{options.get('model', trial.backbone)!r} cannot be built for images of "
                f"{height} × {width} pixels ({type(error).__name__}: {reason}). "
                "Check that it takes this size, and that any pretrained weights can be downloaded."
            ) from None
    for digest in dict.fromkeys(trial.dataset for trial in trials):
        dataset = Dataset.open(Path(plan.data[digest].path))
        dataset.index()
        if warm_cache:
            cached_pixels(dataset)
