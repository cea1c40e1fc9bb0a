"""Checks that need the images or a model, made before any trial starts."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from ordbench.bench.model import TrialSettings, build_backbone, require_precision
from ordbench.bench.resources.gpus import gpus_here
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.store import Plan, Store
from ordbench.bench.trial import Trial
from ordbench.data.loading.cache import cached_pixels
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, describe_error
from ordbench.files import make_cache_folder
from ordbench.remote import locate


@dataclass(frozen=True)
class BackboneCheck:
    """One trial to try out, in place of all that have its data set, backbone and plug-ins."""

    task: str
    size: tuple[int, int]
    trial: Trial
    has_single_images: bool = False
    """Whether some batch of training holds only one image."""


def backbone_checks(plan: Plan, trials: Sequence[Trial]) -> list[BackboneCheck]:
    """List one check for each different way in which the trials build and feed a backbone."""
    placed = plan.by_id()
    samplings = {
        trial.id: candidate.sampling
        for entry in plan.entries
        for candidate in entry.candidates
        for trial in (*candidate.trials, *candidate.fresh)
    }
    checks = {}
    for trial in trials:
        data = plan.data[trial.dataset]
        train = trial.train
        batch_size = min(train.batch_size, data.folds[trial.fold].images["train"])
        is_single = batch_size == 1 and any(way != "every_rank" for way in samplings[trial.id])
        options = (trial.options["backbone"], trial.options["augment"], train.tuned_blocks)
        key = repr((trial.dataset, trial.backbone, trial.plugins, options, is_single))
        checks[key] = BackboneCheck(placed[trial.id].task, data.size, trial, is_single)
    return list(checks.values())


def preflight(plan: Plan, trials: Sequence[Trial], store: Store, options: RunOptions) -> None:
    """Build each backbone once, which also fetches its weights, and check the data sets."""
    make_cache_folder()
    for check in backbone_checks(plan, trials):
        try_backbone(check, store)
    on_this_node = options.address is None
    if on_this_node:
        on_gpu = options.gpus_per_trial != 0 and gpus_here().names
        for trial in trials:
            require_precision(trial, torch.device("cuda" if on_gpu else "cpu"))
    for digest in dict.fromkeys(trial.dataset for trial in trials):
        dataset = Dataset.open(locate(plan.data[digest].path))
        dataset.index()  # Reading the index checks it.
        reads = {trial.read for trial in trials if trial.dataset == digest}
        if on_this_node and "stream" in reads:  # Or a damaged test shard would cost a whole trial.
            dataset.verify()
        if on_this_node and "cache" in reads:
            cached_pixels(dataset, options.usable_cores)


def try_backbone(check: BackboneCheck, store: Store) -> None:
    """Build the backbone and give it blank images. If that fails, raise InputError."""
    settings = TrialSettings.of(store.on_this_node(check.trial))
    height, width = settings.augment.output_size(check.size)
    name = getattr(settings.backbone.config, "model", settings.backbone.name)
    subject = f"task {check.task!r}: the backbone {name!r}"
    try:
        with torch.no_grad():
            backbone = build_backbone(settings, check.trial.seed, check.size).eval()
            shape = tuple(backbone(torch.zeros(2, 3, height, width)).shape)
            declared = (2, backbone.out_features)
        if problem := backbone.size_problem():
            raise InputError(problem)
        if check.has_single_images:
            _try_one_image(backbone, torch.zeros(1, 3, height, width))
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
    except Exception as error:  # Models and their downloads fail in every way.
        raise InputError(
            f"{subject} cannot be built for images of {height} × {width} pixels "
            f"({describe_error(error)}). "
            "Check that it takes this size, and that any pretrained weights can be downloaded."
        ) from None
    if shape != declared:
        raise InputError(
            f"{subject} gives {shape} for two images, where (2, out_features) is {declared}."
        )


@torch.no_grad()
def _try_one_image(backbone: torch.nn.Module, image: torch.Tensor) -> None:
    try:
        backbone.train()(image)
    except ValueError as error:
        raise InputError(
            f"it cannot train on batches of one image ({describe_error(error)}). Batch "
            "normalisation needs two, so raise train.batch_size."
        ) from None
