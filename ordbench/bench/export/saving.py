"""Exports a store's runs to a folder that stands alone."""

import hashlib
import math
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ordbench.backbones import BACKBONES
from ordbench.bench.export.card import CARD, Card, Member
from ordbench.bench.export.choosing import choose_runs
from ordbench.bench.export.options import ExportOptions
from ordbench.bench.model.tensors import to_safetensors
from ordbench.bench.model.weights import stored_state
from ordbench.bench.store import Plan, Store
from ordbench.bench.trial import Trial
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError
from ordbench.files import write_atomically
from ordbench.remote import locate
from ordbench.reports.analysis import rescoring
from ordbench.reports.results import Results
from ordbench.scoring.ensembles import averaged, fit_ensemble
from ordbench.scoring.metrics import score_all
from ordbench.scoring.temperature import fit_temperature


def export_model(
    results: Results, plan: Plan, store: Store, out: Path, options: ExportOptions
) -> Card:
    """Write the chosen runs to the new folder `out`, with what is fitted on their validation."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} exists, and is no empty folder. Name another, or delete it.")
    choice = choose_runs(results, options)
    placed = plan.by_id()
    trials = [placed[run.trial].trial for run in choice.runs]
    first = trials[0]
    plugins = first.for_prediction().plugins
    manifest = training_set(plan, first).manifest
    members = [store.predictions(trial.id, "val") for trial in trials]
    decoder = choice.runs[0].decoder
    val = members[0]
    if len(members) > 1:
        decoder = fit_ensemble(decoder, first.built_in_rule, members)
        val = decoder(averaged(members))
    scores = score_all(val, plan.scorers)
    if len(members) == 1:  # The run's own scores include a user's metric.
        scores |= choice.runs[0].val
    coverage = options.coverage or plan.report.coverage
    threshold = rescoring.interval_threshold(val, coverage)
    with _moved_into_place(out) as folder:
        card = Card(
            sweep=plan.name,
            task=choice.task,
            method=choice.method,
            ranks=manifest.ranks,
            rank_counts=manifest.folds[first.fold].counts["train"],
            framing=manifest.framing,
            members=tuple(_save_member(trial, store, folder) for trial in trials),
            decoder=decoder,
            coverage=coverage,
            conformal_threshold=threshold if math.isfinite(threshold) else None,
            val=scores,
            temperature=None if val.log_probs is None else fit_temperature(val),
            plugins={kind: store.plugin_here(p).sources() for kind, p in plugins.items()},
        )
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


def _save_member(trial: Trial, store: Store, folder: Path) -> Member:
    """Save one member with all its weights, so that its backbone needs no file or download."""
    content = to_safetensors(stored_state(trial.id, store))
    file = f"seed-{trial.seed}.safetensors"
    write_atomically(folder / file, content)
    backbone = trial.options["backbone"] | {"weights": None}
    if "backbone" not in trial.plugins:  # Exporting runs no plug-in.
        config = BACKBONES.stored(backbone | {"name": trial.backbone}, None).config
        backbone = config.without_downloads().model_dump(mode="json")
    portable = {
        "options": trial.options | {"backbone": backbone},
        "weights_digest": None,
        "plugins": {kind: p.model_copy(update={"root": ""}) for kind, p in trial.plugins.items()},
    }
    sha256 = hashlib.sha256(content).hexdigest()
    return Member(trial=trial.model_copy(update=portable), file=file, sha256=sha256)
