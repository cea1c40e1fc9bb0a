"""Scores one finished trial on a cohort, and stores its predictions. Nothing is fitted."""

from contextlib import suppress
from dataclasses import replace

import torch

from ordbench.bench.model import Model, TrialSettings, require_precision
from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.frozen.features import Precomputed, cached_features
from ordbench.bench.model.weights import needed_to_predict, own_weights
from ordbench.bench.store import Result, Store
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.bench.training.options import TrainerOptions
from ordbench.data.cohort import Cohort
from ordbench.data.loading.batches import SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.scoring.predictions import Predictions
from ordbench.torch_state import default_torch_state


def score_on_cohort(job: CohortJob, store: Store, options: TrainerOptions) -> None:
    """Predict the cohort as the trainer predicts a test split. NaN outputs are not stored."""
    result = store.load(job.trial.id, Result)
    assert result is not None
    with default_torch_state(options.threads), suppress(FloatingPointError):
        predictions = result.decoder(_predict(job, store, options))
        store.save_predictions(job.trial.id, job.split, predictions)


def _predict(job: CohortJob, store: Store, options: TrainerOptions) -> Predictions:
    device = torch.device(options.device)
    require_precision(job.trial, device)
    trial = store.on_this_node(job.trial.for_prediction())
    settings = TrialSettings.of(trial)
    backbone = replace(settings.backbone, config=settings.backbone.config.without_downloads())
    settings = replace(settings, backbone=backbone)
    size = job.cohort.framing.size
    split = _images(job.cohort, device)
    state, digest = own_weights(trial.id, store)
    precomputed = None
    if digest:
        frozen = FrozenBackbone.load(digest, store, trial, settings, size, device)
        precomputed = Precomputed(frozen.module.out_features)
        shared = store if options.shares_features else None
        key = job.cohort.pixels_key
        split = cached_features(frozen, split, trial, settings, pixels_key=key, store=shared)
    model = Model.of(settings, trial.seed, size, job.rank_counts, precomputed)
    model.load_state_dict(needed_to_predict(state, trial))
    return model.to(device).predict(split, settings.train.batch_size)


def _images(cohort: Cohort, device: torch.device) -> SplitImages:
    index = cohort.dataset.index()
    rows = cohort.rows()
    pixels = CachedPixels(cohort.pixels(), rows)
    return SplitImages(pixels, index.images[rows], index.groups[rows], index.ranks[rows], device)
