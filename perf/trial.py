"""Times a trial of the benchmark beside a bare loop of the same steps and validation.

    python -m perf.trial SHARDS [--batch-size 256] [--side 112] [--plain] [--profile]

The trial is softmax on DINOv2-small's cached features, as in the track `linear`. It has the
weight decay and the moving average that a search gives it there, unless `--plain` is given. Its
time is all that a worker does for it, from reading its settings to storing its result. The bare
loop starts from standardised features in memory, scores kappa after each epoch as `perf.yardstick`
does, and stores nothing. Both run on one thread and take turns. `--side` only changes how long the
features take beforehand.
"""

import argparse
import copy
import cProfile
import math
import pstats
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import torch
from sklearn.metrics import cohen_kappa_score

from ordbench.bench.execute import run_trial
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import Store
from ordbench.bench.training.trainer import Trainer
from ordbench.bench.trial import TrainSettings
from ordbench.benchmark.track import Track
from ordbench.data.manifest import Dataset
from ordbench.process import collect_less_often, keep_freed_memory

Split = tuple[torch.Tensor, torch.Tensor]


def bare_loop(train: Split, val: Split, num_ranks: int, settings: TrainSettings) -> None:
    (features, ranks), size = train, settings.batch_size
    head = torch.nn.Linear(features.shape[1], num_ranks)
    scored = copy.deepcopy(head).requires_grad_(False) if settings.ema_decay else head
    groups = [{"params": [head.weight, head.bias]}]
    if decay := settings.weight_decay:
        groups = [{"params": [head.weight], "weight_decay": decay}, {"params": [head.bias]}]
    optimiser = torch.optim.Adam(groups, settings.lr, fused=True)
    steps = len(ranks) // size
    best, weights = -math.inf, None
    for epoch in range(settings.epochs):
        for step, rows in enumerate(torch.randperm(len(ranks))[: steps * size].view(steps, size)):
            progress = (epoch + step / steps) / settings.epochs
            for group in optimiser.param_groups:
                group["lr"] = settings.lr * (1 + math.cos(math.pi * progress)) / 2
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(head(features[rows]), ranks[rows]).backward()
            optimiser.step()
            if settings.ema_decay:
                scored.weight.lerp_(head.weight.data, 1 - settings.ema_decay)
                scored.bias.lerp_(head.bias.data, 1 - settings.ema_decay)
        with torch.no_grad():
            score = cohen_kappa_score(val[1], scored(val[0]).argmax(1), weights="quadratic")
        if score > best:
            best, weights = score, copy.deepcopy(scored.state_dict())
    head.load_state_dict(weights)


def standardised(trainer: Trainer) -> tuple[Split, Split]:
    train, val = (torch.cat([*split.in_order(512)]) for split in (trainer.train, trainer.val))
    mean, sd = train.mean(0), train.std(0)
    ranks = [torch.tensor(split.ranks) for split in (trainer.train, trainer.val)]
    return ((train - mean) / sd, ranks[0]), ((val - mean) / sd, ranks[1])


def main(options: argparse.Namespace, store: Store) -> None:
    collect_less_often()  # As a worker does.
    keep_freed_memory()
    torch.set_num_threads(1)
    train = {"batch_size": options.batch_size, "schedule": "cosine", "warmup_epochs": 1}
    searched = {} if options.plain else {"weight_decay": 0.05, "ema_decay": 0.98}
    sweep = {
        "seeds": range(1 + options.rounds),
        "folds": [0],
        "backbone": Track.read("linear").settings["backbone"],
        "train": train | searched,
        "tasks": {"t": {"data": {"path": options.shards, "augment": {"resize": options.side}}}},
        "methods": {"softmax": {"head": {"name": "softmax"}}},
    }
    first, *trials = (placed.trial for placed in plan_sweep(sweep).placed())
    dataset = Dataset.open(options.shards)
    run_trial(first, dataset, store)  # It computes the features.
    work = (*standardised(Trainer(first, dataset, store)), len(dataset.manifest.ranks), first.train)
    bare_loop(*work)
    ours, bare, phases = [], [], Counter()
    profile = cProfile.Profile()
    for trial in trials:
        started = time.perf_counter()
        if options.profile:
            profile.enable()
        phases.update(run_trial(trial, Dataset.open(options.shards), store).phases)
        profile.disable()
        between = time.perf_counter()
        bare_loop(*work)
        ours.append(between - started)
        bare.append(time.perf_counter() - between)
    print(f"Medians of {len(trials)}: ours {median(ours):.3f} s, bare loop {median(bare):.3f} s")
    print(f"That is {median(ours) / median(bare):.2f} times the bare loop.")
    print("Our seconds:", ", ".join(f"{k} {s / len(trials):.3f}" for k, s in phases.items()))
    if options.profile:
        pstats.Stats(profile).sort_stats("tottime").print_stats(40)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shards", type=Path)
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--side", type=int, default=112)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--plain", action="store_true")
    parser.add_argument("--profile", action="store_true")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Store(folder))
