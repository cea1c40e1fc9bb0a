"""One trial from its description to its result, in any process: this needs no Ray or MLflow."""

import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any

import safetensors.torch
import torch

import ordbench
from ordbench.bench.model import Model
from ordbench.bench.records import Epoch, Failure, History, Result
from ordbench.bench.store import Store
from ordbench.bench.training import fit
from ordbench.bench.trial import Trial
from ordbench.data.loading import Reading, SplitImages
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError
from ordbench.reports.metrics import score_all


def run_trial(
    trial: Trial,
    dataset: Dataset,
    store: Store,
    device: str = "cpu",
    threads: int = 1,
    on_progress: Callable[[float], None] = lambda share: None,
    loader_workers: int = Reading.workers,
) -> Result:
    """Train, score and store. `threads` is recorded, since it changes the order of sums."""
    if dataset.manifest.digest != trial.dataset:
        raise InputError(f"{dataset.folder} changed after planning. Run the sweep again.")
    torch.set_num_threads(threads)
    history = History(started=time.time())
    store.forget(trial.id, Failure)
    store.save(trial.id, trial)
    store.save(trial.id, history)
    on_progress(0.0)

    target = torch.device(device)
    reading = Reading(trial.read, loader_workers, trial.share, trial.seed)
    load = partial(SplitImages.load, dataset, trial.fold, device=target, reading=reading)
    train, val = load("train"), load("val")
    plugins = {kind: store.plugin_here(plugin) for kind, plugin in trial.plugins.items()}
    model = Model.build(trial.model_copy(update={"plugins": plugins}), dataset.manifest, train)
    model.to(target)
    settings = trial.options["train"]

    def record(epoch: Epoch) -> None:
        nonlocal history
        history = History(started=history.started, epochs=(*history.epochs, epoch))
        store.save(trial.id, history)
        on_progress(epoch.number / (settings["epochs"] * len(model.stages())))

    outcome: dict[str, Any]
    try:
        outcome = {"state": "done", "epoch": fit(model, trial, train, val, record)}
        test = load("test")
        predictions = {
            name: model.predict(split, settings["batch_size"])
            for name, split in (("val", val), ("test", test))
        }
    except FloatingPointError as error:
        outcome = {"state": "diverged", "reason": f"{error}; try a lower train.lr"}
    else:
        for name, predicted in predictions.items():
            store.save_predictions(trial.id, name, predicted)
            outcome[name] = score_all(predicted)
        outcome["collapsed"] = len(set(predictions["test"].predicted)) == 1
        outcome["learned"] = {name: value.tolist() for name, value in model.head.learned().items()}
        store.save_weights(trial.id, safetensors.torch.save(model.snapshot(), {"ordbench": "1"}))

    result = Result(
        **outcome,
        finished=time.time(),
        seconds=round(time.time() - history.started, 3),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        threads=threads,
        device=torch.cuda.get_device_name(target) if target.type == "cuda" else device,
        versions={"ordbench": ordbench.__version__}
        | {package: metadata.version(package) for package in ("torch", "timm", "gpytorch")},
    )
    store.save(trial.id, result)
    return result
