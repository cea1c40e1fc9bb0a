"""Measures the speed and memory of importing and streaming, on generated images.

    python -m perf.data speed
    python -m perf.data scaling

Each measurement runs in a separate process, to get its peak memory. Linux only.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

import numpy as np
from PIL import Image

from perf.processes import measure

THIS = ("-m", "perf.data")


def photographs(folder: Path, number: int) -> None:
    """Write copies of a fundus photograph, enlarged to 3,000 × 2,000 pixels, with sensor noise."""
    with Image.open(str(resources.files("skimage") / "data/retina.jpg")) as retina:
        pixels = np.asarray(retina.resize((3000, 2000), Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).normal(0, 3, (*pixels.shape[:2], 1))
    noisy = (pixels + noise).clip(0, 255).astype(np.uint8)
    for index in range(number):
        (folder / str(index % 5)).mkdir(parents=True, exist_ok=True)
        shifted = Image.fromarray(np.roll(noisy, index, 1))
        shifted.save(folder / str(index % 5) / f"{index}.jpg", quality=90)


def thumbnails(folder: Path, number: int, side: int) -> None:
    """Write images of noise, which PNG cannot shrink, and a table with two images per patient."""
    rng = np.random.default_rng(0)
    rows = ["image,grade,patient"]
    (folder / "images").mkdir(parents=True)
    for index in range(number):
        pixels = rng.integers(256, size=(side, side, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(folder / "images" / f"{index:06d}.jpg")
        rows.append(f"{index:06d},{rng.choice(5, p=[0.7, 0.1, 0.15, 0.03, 0.02])},p{index // 2}")
    (folder / "labels.csv").write_text("\n".join(rows))


def plain_loop(source: str, out: str) -> None:
    Path(out).mkdir()
    for path in Path(source).rglob("*.jpg"):
        Image.open(path).convert("RGB").resize((128, 128)).save(Path(out, path.name))


def streamed_epoch(shards: str, sampling: str) -> None:
    """Stream batches of 64 for training and then for validation, without a model."""
    import torch

    from ordbench.data.loading.augment import Augment
    from ordbench.data.loading.batches import Reading, SplitImages
    from ordbench.data.manifest import Dataset

    dataset = Dataset.open(Path(shards))
    cpu = torch.device("cpu")
    train, val = (SplitImages.load(dataset, 0, s, cpu, Reading("stream")) for s in ("train", "val"))
    started = time.perf_counter()
    epoch = train.drawn(64, Augment(), sampling, seed=0)
    images = sum(len(train.augmented(batch, Augment())) for batch in epoch)
    images += sum(len(batch) for batch in val.in_order(64))
    print(f"{images / (time.perf_counter() - started):,.0f} images per second")


def speed(folder: Path, images: int) -> None:
    source = folder / "photographs"
    photographs(source, images)
    megabytes = statistics.mean(path.stat().st_size for path in source.rglob("*.jpg")) / 1e6
    print(f"{images} JPEGs of {megabytes:.1f} MB to 128 px; whole commands, median of three")
    shard = ("-m", "ordbench", "shard", "--size", 128)
    commands = {
        "Pillow loop, 1 core": ((*THIS, "plain_loop"), 1),
        "ordbench shard, 1 core": (shard, 1),
        "ordbench shard --crop-borders, 1 core": ((*shard, "--crop-borders"), 1),
        f"ordbench shard, {len(os.sched_getaffinity(0))} cores": (shard, None),
    }
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for turn in range(3):
        for number, (name, (command, cores)) in enumerate(commands.items()):
            out = folder / f"out-{turn}-{number}"
            seconds[name].append(measure(*command, source, out, cores=cores).seconds)
    medians = [statistics.median(times) for times in seconds.values()]
    for name, median in zip(seconds, medians, strict=True):
        print(f"{name:40}{median:7.1f} s{medians[0] / median:6.1f} ×")


def scaling(folder: Path, side: int) -> None:
    for images in (10_000, 100_000):
        source, out = folder / f"in-{images}", folder / f"out-{images}"
        thumbnails(source, images, side)
        used = measure("-m", "ordbench", "shard", source, out)
        print(
            f"{images:7,} import: {used.seconds:.1f} s, {1000 * used.seconds / images:.2f} ms per "
            f"image, peak {used.peak_bytes / 1e6:.0f} MB"
        )
        for sampling in ("plain", "every_rank"):
            used = measure(*THIS, "streamed_epoch", out, sampling)
            peak = f"peak {used.peak_bytes / 1e6:.0f} MB"
            print(f"{images:7,} stream, {sampling}: {used.last_line}, {peak}", flush=True)


def main() -> None:
    workers = {"plain_loop": plain_loop, "streamed_epoch": streamed_epoch}
    if sys.argv[1:2] and sys.argv[1] in workers:
        workers[sys.argv[1]](*sys.argv[2:])
        return
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("benchmark", choices=["speed", "scaling"])
    parser.add_argument("--images", type=int, default=400, help="for speed")
    parser.add_argument("--side", type=int, default=64, help="of the images for scaling")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.benchmark == "speed":
            speed(Path(folder), options.images)
        else:
            scaling(Path(folder), options.side)


if __name__ == "__main__":
    main()
