"""Writes a store's frozen backbones again if they are missing or damaged."""

from collections.abc import Callable, Iterable
from contextlib import suppress

import torch

from ordbench.bench.model import TrialSettings
from ordbench.bench.model.weights import frozen_backbone_of
from ordbench.bench.store import Plan, Store, paths
from ordbench.bench.training.features import FrozenBackbone
from ordbench.bench.trial import Trial
from ordbench.data.loading.batches import Reading, SplitImages
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError
from ordbench.remote import locate


def mend_backbones(
    plan: Plan, finished: Iterable[Trial], store: Store, note: Callable[[str], None]
) -> None:
    """Check the backbones that the finished trials refer to, and build the damaged ones again."""

    def key(trial: Trial) -> str:
        backbone = (trial.backbone, trial.plugins.get("backbone"), trial.options["backbone"])
        data = (trial.dataset, trial.fold, trial.share, trial.options["augment"])
        return repr((backbone, data, trial.seed))

    users: dict[str | None, Trial] = {}
    for trial in {key(t): t for t in finished if t.caches_features}.values():
        with suppress(InputError):  # Only training it again can mend a trial's own weights.
            users[frozen_backbone_of(trial.id, store)] = trial
    for digest, trial in users.items():
        if digest is None or store.is_whole(name := paths.frozen_backbone(digest), digest):
            continue
        dataset = Dataset.open(locate(plan.data[trial.dataset].path))
        reading = Reading(trial.read, share=trial.share, seed=trial.seed)
        images = SplitImages.load(dataset, trial.fold, "train", torch.device("cpu"), reading)
        settings = TrialSettings.of(store.on_this_node(trial))
        built = FrozenBackbone.of(trial, settings, dataset.manifest.size, images)
        if built.digest == digest:
            store.files.write(name, built.weights)
            note(f"Mended {store.location}/{name}, which was missing or damaged.")
        else:
            note(
                f"Warning: {store.location}/{name} is missing or damaged, and this machine builds "
                "other weights. To export its trials, copy that file again, or use a new store."
            )
