"""Tasks and tracks that are small enough for a test."""

import numpy as np
import yaml
from PIL import Image

import ordbench
from ordbench.benchmark import track
from tests.support import Recorder, graded_pixels


def prepare(folder, task, seed=0):
    """Prepare made-up files of a task with one split and patients, or with folds."""
    ranks = {
        "knee": {
            f"{split}/{n % 3}/9{number}{n:02d}{side}.png": n % 3
            for number, split in enumerate(["train", "val", "test"])
            for n in range(15)
            for side in "LR"
        },
        "fgnet": {
            f"{person:03d}A{age}.JPG": rank
            for person in range(30)
            for rank, age in enumerate(["01", "05", "12"])
        },
    }[task]
    rng, source = np.random.default_rng(seed), folder / f"{task}-files"
    for name, rank in ranks.items():
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(graded_pixels(0.4 * rank, rng)).save(source / name, "PNG")
    options = {"size": 8, "allow_leakage": True, "observer": Recorder()}
    ordbench.benchmark_prepare(task, from_=source, data=folder / "data", **options)
    return folder / "data"


def write_full_track(folder):
    full = yaml.safe_load((track.FOLDER / "full.yaml").read_text())
    full["side"] = 8
    full["settings"] |= {"seeds": [0, 1], "backbone": {"name": "timm", "model": "test_resnet"}}
    full["settings"]["search"]["trials"] = 2
    full["settings"]["data"]["augment"]["resize"] = 32
    full["ranked_tasks"]["knee"]["train"] = {"epochs": 2, "batch_size": 8}
    (folder / "full.yaml").write_text(yaml.safe_dump(full))
