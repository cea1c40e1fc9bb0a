"""A store filled with made-up results and no training, for benchmarks and tests of reports."""

import hashlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit, ndtri

from ordbench.bench.store import Epoch, History, Plan, Result, Store
from ordbench.bench.store.plan import Candidate, Entry, PlannedData, PlannedFold, PlannedSearch
from ordbench.bench.store.selection import choose
from ordbench.bench.trial import TrainSettings, Trial
from ordbench.scoring.metrics import score_all
from ordbench.scoring.predictions import Predictions
from ordbench.seeds import derive_seed

RANKS = ("none", "mild", "moderate", "severe", "proliferative")
CUTS = 3 * ndtri(np.cumsum([0.4, 0.2, 0.2, 0.12]))
EPOCHS = 20
_OPTIONS = {
    "softmax": {"decoder": "median"},
    "clm": {"link": "logit", "decoder": "interval"},
    "gp": {"likelihood": "logistic", "decoder": "interval"},
    "regression": {"decoder": "round"},
}


@dataclass(frozen=True)
class Spec:
    """Describes a made-up method. Less noise gives better scores."""

    head: str = "clm"
    noise: float = 0.3
    grid: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    search: int = 0
    """The number of trials in its search, or 0 for no search."""


@dataclass(frozen=True)
class MadeUp:
    methods: Mapping[str, Spec]
    tasks: Sequence[str] = ("eyes",)
    seeds: int = 5
    images: int = 400
    folds: int = 1
    ranks: Sequence[str] = RANKS

    def write(self, folder: Path) -> tuple[Plan, Store]:
        store = Store(folder)
        entries = []
        for task, fold in itertools.product(self.tasks, range(self.folds)):
            truths = {split: self._truth(task, fold, split) for split in ("val", "test")}
            entries += [self._entry(task, name, fold, truths, store) for name in self.methods]
        sizes = {"train": 4 * self.images, "val": self._size("val"), "test": self.images}
        data = PlannedData(
            path=str(folder / "no-images"),
            ranks=self.ranks,
            size=(128, 128),
            folds=[PlannedFold(images=sizes, test_groups=(self.images + 1) // 2)] * self.folds,
            protocol="",
            note="These results are made up.",
        )
        plan = Plan(
            name="made-up",
            metric="qwk",
            baseline=next(iter(self.methods)),
            seeds=range(self.seeds),
            data={_digest(task): data for task in self.tasks},
            entries=entries,
        )
        store.save_plan(plan)
        return plan, store

    def _size(self, split: str) -> int:
        return self.images if split == "test" else max(self.images // 5, 100)

    def _truth(self, task: str, fold: int, split: str) -> Predictions:
        """Draw two images per patient. The score is the severity as far as an image shows it."""
        rng = np.random.default_rng(derive_seed(fold, task, split))
        size = self._size(split)
        severity = 0.8 * rng.normal(size=size)[np.arange(size) // 2] + 0.6 * rng.normal(size=size)
        groups = np.array([f"{split}{n // 2}" for n in range(size)], object)
        images = groups + np.array(["_left", "_right"], object)[np.arange(size) % 2]
        rank = np.digitize(3 * severity, CUTS)
        seen = severity + 0.5 * rng.normal(size=size)
        return Predictions(len(RANKS), images, groups, rank, rank, score=seen)

    def _entry(
        self, task: str, name: str, fold: int, truths: Mapping[str, Predictions], store: Store
    ) -> Entry:
        spec = self.methods[name]
        seeds = range(self.seeds)
        rng = np.random.default_rng(derive_seed(fold, task, name))
        cells = itertools.product(*spec.grid.values())
        settings = [dict(zip(spec.grid, cell, strict=True)) for cell in cells]
        search = None
        if spec.search:
            space = {"train.lr": {"log": [1e-5, 1e-2]}}
            search = PlannedSearch(trials=spec.search, space=space, prune=True, reseed=True)
            settings = [{"train.lr": 10 ** rng.uniform(-5, -2)} for _ in range(spec.search)]
        noises = spec.noise + rng.uniform(0, 0.4 if len(settings) > 1 else 0, len(settings))
        results = {}

        def trained(index: int, seeds: Sequence[int], is_final: bool = True) -> list[Trial]:
            trials = [_trial(task, name, spec, index, fold, seed) for seed in seeds]
            for trial in trials:
                splits = truths if is_final else {"val": truths["val"]}
                result = _train(trial, splits, noises[index], name, store)
                if not is_final and noises[index] > spec.noise + 0.3:
                    result = result.model_copy(update={"state": "pruned"})
                store.save(trial.id, result)
                results[trial.id] = result
            return trials

        candidates = [
            Candidate(
                varied=s,
                trials=trained(i, [0] if search else seeds, not search),
                fresh=(),
                sampling=("plain",),
            )
            for i, s in enumerate(settings)
        ]
        entry = Entry(task=task, method=name, fold=fold, candidates=candidates, search=search)
        if len(settings) == 1:
            return entry
        winner = choose(entry, results, "qwk")
        fresh_seeds = [1000 + seed for seed in seeds]
        for index, candidate in enumerate(candidates):
            fresh = [_trial(task, name, spec, index, fold, seed) for seed in fresh_seeds]
            if candidate == winner:
                trained(index, fresh_seeds)
            if candidate == winner or not search:
                candidates[index] = candidate.model_copy(update={"fresh": tuple(fresh)})
        return entry.model_copy(update={"candidates": tuple(candidates)})


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _trial(task: str, name: str, spec: Spec, setting: int, fold: int, seed: int) -> Trial:
    options = {"head": _OPTIONS[spec.head], "train": TrainSettings().model_dump()}
    return Trial(
        id=_digest(task, name, setting, fold, seed)[:20],
        dataset=_digest(task),
        fold=fold,
        seed=seed,
        metric="qwk",
        head=spec.head,
        backbone="small_cnn",
        options=options | {"backbone": {}, "augment": {}},
        revisions={},
    )


def _train(
    trial: Trial, truths: Mapping[str, Predictions], noise: float, method: str, store: Store
) -> Result:
    rng = np.random.default_rng(int(trial.id, 16))
    scores = {}
    for split, truth in truths.items():
        size = len(truth.rank)
        method_error = np.random.default_rng(derive_seed(0, method, split)).normal(size=size)
        latent = 2.2 * (truth.score + noise * (0.6 * method_error + 0.8 * rng.normal(size=size)))
        probs = np.diff(expit(CUTS - latent[:, None]), prepend=0, append=1)
        predictions = replace(
            truth,
            predicted=np.digitize(latent, CUTS),
            log_probs=None if trial.head == "regression" else np.log(probs).astype(np.float32),
            score=None if trial.head == "softmax" else latent.astype(np.float32),
            variance=rng.uniform(0.05, 0.6, size).astype("f4") if trial.head == "gp" else None,
        )
        store.save_predictions(trial.id, split, predictions)
        scores[split] = score_all(predictions)
    rise = 1 - np.exp(-np.arange(1, EPOCHS + 1) / 3) - rng.uniform(0, 0.06, EPOCHS)
    epochs = [
        Epoch(number=n, loss=1.6 - progress, val={"qwk": progress * scores["val"]["qwk"]}, time=n)
        for n, progress in enumerate(rise, 1)
    ]
    store.save(trial.id, History(started=0, epochs=epochs))
    return Result(
        state="done",
        epoch=int(rise.argmax()) + 1,
        **scores,
        learned={} if trial.head == "softmax" else {"thresholds": CUTS.tolist()},
        finished=0,
        seconds=rng.uniform(50, 60),
        parameters=93_000,
        threads=1,
        device="cpu",
        versions={"ordbench": "made up"},
    )
