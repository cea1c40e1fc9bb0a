"""Scores one finished trial on a cohort, and stores its predictions. Nothing is fitted."""

from contextlib import suppress
from dataclasses import replace

import torch

from ordbench.backbones.small_maps import multiply_small_maps
from ordbench.bench.model import Model, TrialSettings, build_backbone, require_precision
from ordbench.bench.model.weights import frozen_backbone_of, needed_to_predict, stored_state
from ordbench.bench.store import Result, Store
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.bench.training.features import FrozenBackbone, Precomputed
from ordbench.bench.training.options import TrainerOptions
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import SplitImages
from ordbench.data.loading.cache import CachedPixels
from ordbench.torch_state import default_torch_state

_latest: dict[object, FrozenBackbone] = {}


def score_on_cohort(job: CohortJob, store: Store, options: TrainerOptions) -> None:
    """Predict the cohort as the trainer predicts a test split. NaN outputs are not stored."""
    with default_torch_state(options.threads):
        _score(job, store, options)


def _score(job: CohortJob, store: Store, options: TrainerOptions) -> None:
    device = torch.device(options.device)
    require_precision(job.trial, device)
    trial = store.on_this_node(job.trial.for_prediction())
    settings = TrialSettings.of(trial)
    backbone = replace(settings.backbone, config=settings.backbone.config.without_downloads())
    settings = replace(settings, backbone=backbone)
    index, rows, size = job.cohort.dataset.index(), job.cohort.rows(), job.cohort.framing.size
    labels = (index.images[rows], index.groups[rows], index.ranks[rows])
    split = SplitImages(CachedPixels(job.cohort.pixels(), rows), *labels, device)
    if trial.caches_features:
        frozen = _frozen_backbone(trial, settings, size, store, device)
        of_cohort = trial.model_copy(update={"dataset": job.cohort.pixels_key})
        shared = store if options.shares_features else None
        split = frozen.features(of_cohort, settings, split, False, shared)
        stand_in = Precomputed(frozen.backbone.out_features)
    else:
        stand_in = None
    model = Model.of(settings, trial.seed, size, job.rank_counts, stand_in)
    state = stored_state(trial.id, store, with_frozen_backbone=stand_in is None)
    model.load_state_dict(needed_to_predict(state, trial))
    result = store.load(trial.id, Result)
    assert result is not None
    with suppress(FloatingPointError):
        predictions = model.to(device).predict(split, settings.train.batch_size)
        store.save_predictions(trial.id, job.split, result.decoder(predictions))


def _frozen_backbone(
    trial: Trial, settings: TrialSettings, size: tuple[int, int], store: Store, device: torch.device
) -> FrozenBackbone:
    """Load the stored backbone, or reuse the latest, which most of a sweep's trials share."""
    digest = str(frozen_backbone_of(trial.id, store))
    plugin, options = settings.backbone.plugin, settings.backbone.config.model_dump_json()
    origin = repr((trial.backbone, plugin and plugin.digest, options))
    if (key := (digest, origin, size, repr(settings.augment), device)) not in _latest:
        _latest.clear()
        backbone = build_backbone(settings, trial.seed, size)
        state = stored_state(trial.id, store).items()
        prefix = "backbone."
        backbone.load_state_dict({k[len(prefix) :]: t for k, t in state if k.startswith(prefix)})
        multiply_small_maps(backbone.to(device))
        _latest[key] = FrozenBackbone(backbone, b"", digest, origin)
    return _latest[key]
