"""Compares a default search of softmax on frozen features with scikit-learn's logistic regression.

    python -m perf.linear_probe SHARDS_FOLDER

The folder holds the data sets of `BATCH_SIZES`, imported as docs/guides/benchmark.md says.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import StandardScaler

import ordbench
from ordbench.bench.model.frozen.features import cached_features
from ordbench.bench.store import Store
from ordbench.bench.training.trainer import Trainer
from ordbench.data.loading.batches import SplitImages
from ordbench.data.manifest import Dataset

BATCH_SIZES = {"blood": 256, "herlev": 32, "fgnet": 32, "retina_folds": 64}
DINO = {"name": "transformers", "model": "facebook/dinov2-small", "pooling": "cls_mean"}
L2_WEIGHTS = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 0.1, 0.3, 1, 3)


def logistic_regression(trainer: Trainer) -> float:
    """Return the test kappa of the L2 weight that is best on validation."""
    trial = trainer.trial
    images = SplitImages.load(trainer.dataset, trial.fold, "test", trainer.device)
    test = cached_features(trainer.frozen, images, trial, trainer.settings)
    splits = {"train": trainer.train, "val": trainer.val, "test": test}
    raw = {name: torch.cat([*split.in_order(512)]).numpy() for name, split in splits.items()}
    scaler = StandardScaler().fit(raw["train"])
    x = {name: scaler.transform(values) for name, values in raw.items()}
    y = {name: split.ranks for name, split in splits.items()}

    def kappas(weight: float) -> list[float]:
        model = LogisticRegression(C=1 / (weight * len(y["train"])), max_iter=2000)
        ranks = model.fit(x["train"], y["train"]).classes_
        expected = {name: model.predict_proba(x[name]) @ ranks for name in ("val", "test")}
        stretch = y["val"].std() / expected["val"].std()
        scores = []
        for name, values in expected.items():
            rescaled = y["val"].mean() + (values - expected["val"].mean()) * stretch
            predicted = rescaled.round().clip(0, ranks.max()).astype(int)
            scores.append(cohen_kappa_score(y[name], predicted, labels=ranks, weights="quadratic"))
        return scores

    return max(map(kappas, L2_WEIGHTS), key=lambda scores: scores[0])[1]


def main(shards: Path) -> None:
    sweep = {
        "search": {"trials": 8},
        "backbone": DINO | {"frozen": True},
        "data": {"augment": {"resize": 112}},
        "tasks": {
            name: {"data": {"path": shards / name}, "train": {"batch_size": size}}
            for name, size in BATCH_SIZES.items()
        },
        "methods": {"softmax": {"head": {"name": "softmax"}}},
    }
    with tempfile.TemporaryDirectory() as folder:
        summary = ordbench.run(sweep, folder, in_process=True).summary
        ours = summary.query("metric == 'qwk'").set_index("task")["mean"]
        store = Store(folder)
        reference = {name: [] for name in BATCH_SIZES}
        for entry in store.plan("sweep").entries:
            trial = entry.candidates[0].trials[0]
            dataset = Dataset.open(shards / entry.task)
            reference[entry.task].append(logistic_regression(Trainer(trial, dataset, store)))
    means = {name: np.mean(scores) for name, scores in reference.items()}
    table = pd.DataFrame({"ordbench": ours, "logistic regression": means}).T
    print(table.assign(mean=table.mean(axis=1)).round(4))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("shards", type=Path)
    main(parser.parse_args().shards)
