"""Two fixed yardsticks for sweep speed, on the same work.

textbook  the sweep a careful user glues together from the libraries' manuals: WebDataset
          decoding with Pillow, torchvision transforms, one Ray Tune trial per run, MLflow logging.
floor     only the arithmetic that work needs: a bare loop over tensors that are already in
          memory, one process per core, with no start-up, input, logging or checkpoints timed.

The work is in WORKLOADS. Every run trains a softmax head with Adam on shuffled full batches,
scores validation after each epoch, and scores test once with the best epoch's weights.
The last line printed is JSON.

    python -m perf.yardstick {textbook,floor} {scratch,frozen} DATA_FOLDER WORK_FOLDER

`perf.sweep` calls this with the outward defaults of Ray and MLflow switched off.
"""

import argparse
import copy
import csv
import json
import multiprocessing
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

RANKS = 5
SEEDS = (0, 1, 2, 3, 4)


@dataclass(frozen=True)
class Workload:
    model: str
    frozen: bool
    size: int
    epochs: int
    batch_size: int
    rates: tuple[float, ...]


WORKLOADS = {
    # Augmented by a horizontal flip, rotation within 10 degrees, zoom 0.9-1.1, brightness 0.8-1.2.
    "scratch": Workload("test_resnet", False, 48, 2, 32, (1e-3, 3e-3)),
    # Pretrained, in evaluation mode, not augmented.
    "frozen": Workload("resnet18.a1_in1k", True, 48, 3, 64, (1e-3, 3e-3)),
}


def read_rows(data: Path) -> dict[str, list[tuple[Path, int]]]:
    splits: dict[str, list[tuple[Path, int]]] = {"train": [], "val": [], "test": []}
    with (data / "labels.csv").open() as table:
        for row in csv.DictReader(table):
            splits[row["split"]].append((data / row["image"], int(row["grade"])))
    random.Random(0).shuffle(splits["train"])
    return splits


def write_shards(data: Path, work: Path, size: int) -> None:
    import webdataset
    from PIL import Image

    for split, rows in read_rows(data).items():
        with webdataset.TarWriter(str(work / f"{split}.tar")) as shard:
            for key, (path, rank) in enumerate(rows):
                image = Image.open(path).convert("RGB").resize((size, size))
                shard.write({"__key__": f"{key:06d}", "png": image, "cls": rank})


def build_model(load: Workload) -> Any:
    import timm
    import torch

    backbone = timm.create_model(load.model, pretrained=load.frozen, num_classes=0)
    backbone.requires_grad_(not load.frozen)
    return torch.nn.Sequential(backbone, torch.nn.Linear(backbone.head_hidden_size, RANKS))


def kappa(model: Any, batches: Any) -> float:
    import torch
    from sklearn.metrics import cohen_kappa_score

    model.eval()
    with torch.no_grad():
        truth, guess = zip(*((y, model(x).argmax(1)) for x, y in batches), strict=True)
    return cohen_kappa_score(
        torch.cat(truth), torch.cat(guess), labels=range(RANKS), weights="quadratic"
    )


def fit(
    model: Any, load: Workload, rate: float, batches: Callable, log: Callable, fused: bool = False
) -> float:
    import torch

    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.Adam(trained, rate, fused=fused)
    best, weights = -2.0, None
    for epoch in range(load.epochs):
        model.train(not load.frozen)
        for x, y in batches("train"):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x), y).backward()
            optimizer.step()
        score = kappa(model, batches("val"))
        log(epoch, score)
        if score > best:
            best, weights = score, copy.deepcopy(model.state_dict())
    model.load_state_dict(weights)
    return kappa(model, batches("test"))


def textbook_trial(config: dict, load: Workload, work: Path) -> dict:
    import mlflow
    import torch
    import webdataset
    from torchvision.transforms import v2

    plain = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
    plain.append(v2.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    jitter = [
        v2.RandomHorizontalFlip(),
        v2.RandomAffine(10, scale=(0.9, 1.1), interpolation=v2.InterpolationMode.BILINEAR),
        v2.ColorJitter(brightness=0.2),
    ]

    order = random.Random(config["seed"])

    def batches(split: str) -> Any:
        training = split == "train"
        transform = v2.Compose(jitter + plain if training and not load.frozen else plain)
        samples = webdataset.WebDataset(str(work / f"{split}.tar"), shardshuffle=False)
        samples = samples.shuffle(1000 if training else 0, rng=order)
        samples = samples.decode("pil").to_tuple("png", "cls").map_tuple(transform, None)
        return torch.utils.data.DataLoader(samples, load.batch_size, drop_last=training)

    torch.manual_seed(config["seed"])
    mlflow.set_tracking_uri(f"sqlite:///{work}/mlflow.db")
    mlflow.set_experiment("textbook")
    with mlflow.start_run():
        mlflow.log_params(config)
        log = lambda epoch, score: mlflow.log_metric("val_qwk", score, step=epoch)  # noqa: E731
        score = fit(build_model(load), load, config["rate"], batches, log)
        mlflow.log_metric("test_qwk", score)
    return {"test_qwk": score}


def textbook(load: Workload, data: Path, work: Path) -> tuple[float, list[float]]:
    write_shards(data, work, load.size)
    start = time.perf_counter()
    import mlflow
    import ray
    from ray import tune

    mlflow.set_tracking_uri(f"sqlite:///{work}/mlflow.db")
    mlflow.set_experiment("textbook")
    ray.init(address="local", include_dashboard=False, log_to_driver=False)
    results = tune.Tuner(
        tune.with_parameters(textbook_trial, load=load, work=work),
        param_space={"rate": tune.grid_search(load.rates), "seed": tune.grid_search(SEEDS)},
        run_config=tune.RunConfig(storage_path=str(work / "tune"), verbose=0),
    ).fit()
    scores = [result.metrics["test_qwk"] for result in results]
    ray.shutdown()
    return time.perf_counter() - start, scores


def floor_share(load: Workload, data: Path, part: int, parts: int) -> tuple[float, list[float]]:
    import numpy
    import sklearn.metrics  # noqa: F401  Loaded before the clock starts.
    import torch
    from PIL import Image

    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # Likewise its lazy imports.
    images, ranks = {}, {}
    for split, rows in read_rows(data).items():
        pixels = [Image.open(p).convert("RGB").resize((load.size, load.size)) for p, _ in rows]
        images[split] = torch.from_numpy(numpy.stack(pixels)).permute(0, 3, 1, 2) / 58.0 - 2.0
        ranks[split] = torch.tensor([rank for _, rank in rows])

    def batches(split: str) -> Any:
        pairs = zip(
            images[split].split(load.batch_size), ranks[split].split(load.batch_size), strict=True
        )
        return [(x, y) for x, y in pairs if split != "train" or len(y) == load.batch_size]

    seconds, scores = 0.0, []
    if load.frozen:  # Features are needed once for the whole sweep, so each core owes a part.
        backbone = build_model(load)[0].eval().to(memory_format=torch.channels_last)
        start = time.perf_counter()
        with torch.no_grad():
            images = {s: torch.cat([backbone(x) for x in v.split(128)]) for s, v in images.items()}
        seconds += (time.perf_counter() - start) / parts
    for rate, seed in [(r, s) for r in load.rates for s in SEEDS][part::parts]:
        torch.manual_seed(seed)
        model = build_model(load).to(memory_format=torch.channels_last)
        start = time.perf_counter()
        model = model[1] if load.frozen else model
        scores.append(fit(model, load, rate, batches, lambda *_: None, fused=True))
        seconds += time.perf_counter() - start
    return seconds, scores


def floor(load: Workload, data: Path, work: Path) -> tuple[float, list[float]]:
    parts = min(len(os.sched_getaffinity(0)), len(load.rates) * len(SEEDS))
    with multiprocessing.get_context("spawn").Pool(parts) as pool:
        shares = pool.starmap(floor_share, [(load, data, part, parts) for part in range(parts)])
    return max(seconds for seconds, _ in shares), [s for _, scores in shares for s in scores]


def main() -> None:
    yardsticks = {"textbook": textbook, "floor": floor}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("yardstick", choices=yardsticks)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("data", type=Path, help="a folder with labels.csv, such as data/knee")
    parser.add_argument("work", type=Path, help="a scratch folder")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    run = yardsticks[args.yardstick]
    seconds, scores = run(WORKLOADS[args.workload], args.data.resolve(), args.work.resolve())
    mean = sum(scores) / len(scores)
    print(json.dumps({"seconds": round(seconds, 1), "runs": len(scores), "test_qwk": mean}))


if __name__ == "__main__":
    main()
