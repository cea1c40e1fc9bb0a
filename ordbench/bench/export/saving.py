"""Exports a store's runs to a folder that stands alone."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ordbench.backbones import BACKBONES
from ordbench.bench.export import fitting
from ordbench.bench.export.card import CARD, README, Card, File, Member
from ordbench.bench.export.choosing import choose_runs
from ordbench.bench.export.detector import Detector
from ordbench.bench.export.detector_fitting import DetectorFitter
from ordbench.bench.export.networks import usable_device
from ordbench.bench.export.options import ExportOptions
from ordbench.bench.export.readme import Readme
from ordbench.bench.model.frozen.backbone import stored_backbone
from ordbench.bench.model.tensors import to_safetensors
from ordbench.bench.model.weights import own_weights, stored_state
from ordbench.bench.store import Plan, Store
from ordbench.bench.trial import Trial
from ordbench.data.manifest import Dataset, Manifest
from ordbench.errors import InputError
from ordbench.files import write_atomically
from ordbench.plugins import Sources
from ordbench.remote import locate
from ordbench.reports.analysis import rescoring
from ordbench.reports.results import Results
from ordbench.scoring.decoders import rule_for
from ordbench.scoring.predictions import Predictions
from ordbench.scoring.temperature import fit_temperature
from ordbench.torch_state import default_torch_state


class Watcher(Protocol):
    """The part of an `Observer` that exporting reports to."""

    def warn(self, text: str) -> None: ...

    def counting(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]: ...


@default_torch_state()
def export_model(
    results: Results, plan: Plan, store: Store, out: Path, options: ExportOptions, watcher: Watcher
) -> Card:
    """Write the chosen runs to the new folder `out`, with what is fitted on their validation."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists, and is no empty folder. Name another, or delete it.")
    choice = choose_runs(results, options)
    placed = plan.by_id()
    trials = [placed[run.trial].trial for run in choice.runs]
    dataset = training_set(plan, trials[0])
    manifest = dataset.manifest
    fitter = DetectorFitter(dataset, usable_device(options.device), watcher.counting)
    rule = options.decoder and rule_for(options.decoder, plan.scorers[plan.metric])
    folds = fitting.fit_folds(choice, rule)
    val = Predictions.joined([fold.val for fold in folds])
    coverage = options.coverage or plan.report.coverage
    threshold = rescoring.interval_threshold(val, coverage)
    referral = fitting.fit_referral(val, options, plan.report)
    with _moved_into_place(out) as folder:
        backbone = _save_shared_backbone(trials, store, folder)
        members = (
            _save_member(trial, manifest, store, folder, bool(folds[1:]), backbone is None)
            for trial in trials
        )
        card = Card(
            sweep=plan.name,
            task=choice.task.name,
            method=choice.method,
            ranks=manifest.ranks,
            rank_counts=manifest.folds[trials[0].fold].counts["train"],
            framing=manifest.framing,
            members=tuple(members),
            backbone=backbone,
            decoder=fitting.joint_decoder(folds),
            coverage=coverage,
            conformal_threshold=threshold if math.isfinite(threshold) else None,
            val=fitting.mean_val_scores(folds, plan.scorers),
            temperature=None if val.log_probs is None else fit_temperature(val),
            referral=referral,
            plugins=_plugin_sources(trials, store),
        )
        detector = _fit_detector(fitter, folder, card, options.trust_code, watcher)
        saved = File.write(folder / "unfamiliar.safetensors", detector.to_bytes())
        card = card.model_copy(update={"detector": saved})
        readme = Readme(card, choice.task, folds, manifest, plan.scorers, bool(detector.features))
        write_atomically(folder / README, readme.markdown().encode())
        write_atomically(folder / CARD, card.to_bytes())
    return card


def training_set(plan: Plan, trial: Trial) -> Dataset:
    """Open the data set that a trial was trained on."""
    place = plan.data[trial.dataset].path
    with suppress(InputError):
        if (dataset := Dataset.open(locate(place))).manifest.digest == trial.dataset:
            return dataset
    raise InputError(
        f"{place} no longer holds the data set, whose manifest says how images were framed. "
        "Correct data.path and run the sweep again, which trains nothing anew."
    )


@contextmanager
def _moved_into_place(out: Path) -> Iterator[Path]:
    """Yield a scratch folder, which becomes `out` if the block succeeds."""
    parent = out.absolute().parent
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent, prefix=".export") as scratch:
        folder = Path(scratch, "model")
        yield folder
        if out.exists():  # It may be the working folder, which cannot be replaced.
            for file in sorted(folder.iterdir(), key=lambda file: file.name == CARD):
                shutil.move(file, out / file.name)
        else:
            folder.rename(out)


def _plugin_sources(trials: Sequence[Trial], store: Store) -> dict[str, Sources]:
    """Read the source of the plug-ins that predicting needs. A model holds one of each kind."""
    used = [pair for trial in trials for pair in trial.for_prediction().plugins.items()]
    plugins = dict(used)
    if any(plugin.digest != plugins[kind].digest for kind, plugin in used):
        raise InputError(
            "the folds chose different plug-ins, which cannot form one ensemble. Give --fold."
        )
    return {kind: store.plugin_here(plugin).sources() for kind, plugin in plugins.items()}


def _fit_detector(
    fitter: DetectorFitter, folder: Path, card: Card, is_trusted: bool, watcher: Watcher
) -> Detector:
    """Fit the detector, and leave out its features if the backbone may not or cannot run."""
    detector = fitter.on_pixels(card.members[0])
    if "backbone" in card.plugins and not is_trusted:
        reason = (
            "its backbone is a plug-in, whose code the store holds in its folder plugins. Read it "
            "and export again with --trust-code, or with the sweep's file"
        )
    else:
        try:
            return replace(detector, features=list(fitter.on_features(folder, card)))
        except ImportError as error:
            reason = f"its backbone needs a package ({error}). Install it and export again"
    watcher.warn(
        "Warning: this model tells unfamiliar images by their colours and texture alone, and not "
        f"by their features, as {reason}."
    )
    return detector


def _save_shared_backbone(trials: Sequence[Trial], store: Store, folder: Path) -> File | None:
    """Save a frozen backbone once, if there are several runs and all take the same features."""
    first, *others = (
        (
            own_weights(t.id, store)[1],
            t.options["backbone"],
            t.options["augment"],
            t.train.precision,
        )
        for t in trials
    )
    digest = first[0]
    if digest is None or not others or any(other != first for other in others):
        return None
    return File.write(folder / "backbone.safetensors", stored_backbone(digest, store))


def _save_member(
    trial: Trial,
    manifest: Manifest,
    store: Store,
    folder: Path,
    among_folds: bool,
    with_backbone: bool,
) -> Member:
    """Save one member's weights, and settings under which it needs no other file or download."""
    state = stored_state(trial.id, store) if with_backbone else own_weights(trial.id, store)[0]
    name = f"fold-{trial.fold}-seed-{trial.seed}" if among_folds else f"seed-{trial.seed}"
    backbone = trial.options["backbone"] | {"weights": None}
    if "backbone" not in trial.plugins:  # Parsing a plug-in's options would run its code.
        config = BACKBONES.stored(backbone | {"name": trial.backbone}, None).config
        backbone = config.without_downloads().model_dump(mode="json")
    portable = {
        "options": trial.options | {"backbone": backbone},
        "weights_digest": None,
        "plugins": {kind: p.model_copy(update={"root": ""}) for kind, p in trial.plugins.items()},
    }
    return Member.write(
        folder / f"{name}.safetensors",
        to_safetensors(state),
        trial=trial.model_copy(update=portable),
        rank_counts=manifest.folds[trial.fold].counts["train"],
    )
