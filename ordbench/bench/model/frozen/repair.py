"""Writes a store's frozen backbones again if they are missing or damaged."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import torch

from ordbench.bench.model.frozen.backbone import FrozenBackbone
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.model.weights import own_weights
from ordbench.bench.store import Plan, Store, paths
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import Reading, SplitImages
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError
from ordbench.remote import locate


def repair_backbones(
    plan: Plan, finished: Iterable[Trial], store: Store, note: Callable[[str], None]
) -> None:
    """Check the backbones that the finished trials refer to, and build the damaged ones again."""
    for digest, trial in _one_trial_per_backbone(finished, store).items():
        name = paths.frozen_backbone(digest)
        if store.is_whole(name, digest):
            continue
        dataset = Dataset.open(locate(plan.data[trial.dataset].path))
        reading = Reading(trial.read, share=trial.share, seed=trial.seed)
        images = SplitImages.load(dataset, trial.fold, "train", torch.device("cpu"), reading)
        settings = TrialSettings.of(store.on_this_node(trial))
        rebuilt = FrozenBackbone.build(trial, settings, dataset.manifest.size, images)
        if rebuilt.digest == digest:
            store.files.write(name, rebuilt.weights)
            note(f"Mended {store.location}/{name}, which was missing or damaged.")
        else:
            note(
                f"Warning: {store.location}/{name} is missing or damaged, and this machine builds "
                "other weights. To export its trials, copy that file again, or use a new store."
            )


def _one_trial_per_backbone(trials: Iterable[Trial], store: Store) -> dict[str, Trial]:
    """Map each backbone's digest to a trial on it, and read as few trials' weights as possible."""

    def backbone_of(trial: Trial) -> str:
        backbone = (trial.backbone, trial.plugins.get("backbone"), trial.options["backbone"])
        data = (trial.dataset, trial.fold, trial.share, trial.options["augment"])
        return repr((backbone, data, trial.seed))

    distinct = {backbone_of(trial): trial for trial in trials if trial.caches_features}
    by_digest = {}
    for trial in distinct.values():
        with suppress(InputError):  # Only training it again can repair a trial's own weights.
            if digest := own_weights(trial.id, store)[1]:
                by_digest[digest] = trial
    return by_digest
