"""Images per second on one GPU for Vargas et al.'s retinopathy net at batch 10, on made-up images.

    python -m perf.gpu [--sharing 1 4]

The yardstick is a plain eager loop with the same net and head, fed by a DataLoader that decodes and
augments each image. This needs neither Ray nor MLflow.
"""

import argparse
import io
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np
import torch
import yaml
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms import v2

from ordbench.bench.execute import run_trial
from ordbench.bench.model import Model
from ordbench.bench.model.model import has_bfloat16
from ordbench.bench.planning import plan_sweep
from ordbench.bench.store import History, Store
from ordbench.bench.trial import Trial
from ordbench.data.importing import import_dataset
from ordbench.data.listing import Item, Listing
from ordbench.data.manifest import Dataset
from ordbench.data.shards import read_rows
from perf.tape import graphs_on

BATCH = 10


def prepare(folder: Path, images: int) -> Dataset:
    noise = np.random.default_rng(0).integers(256, size=(images, 16, 16, 3), dtype=np.uint8)
    pixels = noise.repeat(8, 1).repeat(8, 2)
    items = [Item(str(n), image, str(n % 5), str(n)) for n, image in enumerate(pixels)]
    return import_dataset(Listing(items, origin="noise"), folder / "shards")


def trials(dataset: Dataset, number: int, epochs: int, precision: str = "float32") -> list[Trial]:
    sweep = {
        "seeds": list(range(number)),
        "train": {"epochs": epochs, "batch_size": BATCH, "lr": 1e-4, "precision": precision},
        "backbone": {"name": "vargas_cnn"},
        "tasks": {"noise": {"data": {"path": str(dataset.folder), "augment": "vargas_fundus"}}},
        "methods": {"clm": {"head": {"name": "clm", "loss": "qwk"}}},
    }
    (path := dataset.folder.parent / "gpu.yaml").write_text(yaml.safe_dump(sweep))
    return [placed.trial for placed in plan_sweep(path).placed()]


class Pngs(torch.utils.data.Dataset):
    def __init__(self, dataset: Dataset) -> None:
        index = dataset.index()
        pngs = read_rows(dataset, index.rows(0, "train"), 0)
        self.samples = [(png, index.ranks[row]) for row, png in pngs.items()]
        bilinear = v2.InterpolationMode.BILINEAR
        self.transform = v2.Compose(
            [
                v2.RandomHorizontalFlip(),
                v2.RandomVerticalFlip(),
                v2.RandomAffine((0, 90), scale=(0.8, 1.2), interpolation=bilinear),
                v2.ColorJitter(brightness=0.5),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
            ]
        )

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        png, rank = self.samples[index]
        return self.transform(Image.open(io.BytesIO(png))), rank


def eager(dataset: Dataset, device: str, epochs: int, workers: int = 4) -> float:
    """Return the plain loop's images per second, after a first epoch that warms up."""
    model = Model.build(trials(dataset, 1, epochs)[0], dataset.manifest).to(device).train()
    optimizer = torch.optim.Adam(model.parameters(), 1e-4)
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    loader = DataLoader(Pngs(dataset), BATCH, shuffle=True, drop_last=True, **options)
    ends = []
    for _ in range(epochs):
        for images, ranks in loader:
            optimizer.zero_grad()
            loss = model.head.loss(model.backbone(images.to(device)), ranks.to(device))
            loss.backward()
            optimizer.step()
        loss.item()
        ends.append(time.perf_counter())
    return (epochs - 1) * len(loader) * BATCH / (ends[-1] - ends[0])


def ours(trial: Trial, folder: Path, device: str, mode: str, start: Barrier | None = None) -> float:
    """Return a trial's images per second after its first epoch, with validation and saving."""
    dataset = Dataset.open(folder)
    met_at = 0.0

    def meet_after_warming_up(share: float) -> None:
        nonlocal met_at
        if start and share and not met_at:
            start.wait(600)
            met_at = time.time()

    with tempfile.TemporaryDirectory() as scratch, graphs_on(device):
        store = Store(scratch)
        run_trial(trial, dataset, store, device, 1, meet_after_warming_up, gpu_mode=mode)
        first, *rest = store.load(trial.id, History).epochs
    images = sum(dataset.manifest.folds[0].counts["train"]) // BATCH * BATCH
    return len(rest) * images / (rest[-1].time - max(first.time, met_at))


def compare(device: str, sharing: list[int], images: int, epochs: int) -> None:
    """Print a Markdown table of each mode's speed, with that many trials on the device at once."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch, context.Manager() as manager:
        dataset = prepare(Path(scratch), images)
        plain = eager(dataset, device, min(epochs, 3), workers=4 if device == "cuda" else 0)
        print("| Mode | Precision | Trials at once | Images per second | Times as fast |")
        print(f"|---|---|---|---|---|\n| Eager loop | float32 | 1 | {plain:,.0f} | 1 |")
        cases = [("plain", "float32"), ("resident", "float32"), ("graphs", "float32")]
        if has_bfloat16(torch.device(device)):
            cases.append(("graphs", "bfloat16"))
        for number in sharing:
            with ProcessPoolExecutor(number, context) as pool:
                for mode, precision in cases:
                    start = manager.Barrier(number)
                    calls = [
                        pool.submit(ours, trial, dataset.folder, device, mode, start)
                        for trial in trials(dataset, number, epochs, precision)
                    ]
                    rate = sum(call.result() for call in calls)
                    print(f"| {mode} | {precision} | {number} | {rate:,.0f} | {rate / plain:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sharing", nargs="+", type=int, default=[1, 4], help="trials at once")
    parser.add_argument("--images", type=int, default=4000)
    parser.add_argument("--epochs", type=int, default=6)
    options = parser.parse_args()
    if not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    print(f"{torch.cuda.get_device_name()}\n")
    compare("cuda", options.sharing, options.images, options.epochs)


if __name__ == "__main__":
    main()
