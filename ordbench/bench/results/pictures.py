"""Reads test images for a report, which shows them only on request."""

import tarfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ordbench.bench.results.from_store import task_trials
from ordbench.bench.store import Plan
from ordbench.data.manifest import Dataset
from ordbench.data.shards import decode
from ordbench.errors import InputError
from ordbench.remote import locate
from ordbench.reports.results import Results

LONGEST_SIDE = 128


def with_pictures(results: Results, plan: Plan, required: bool) -> Results:
    """Let the report read test images. Unless they are `required`, missing ones are only noted."""
    tasks = []
    caveats = list(results.caveats)
    for task in results.tasks:
        try:
            if trials := task_trials(plan, task.name):
                task = replace(
                    task, pictures=partial(read_pictures, _open(plan, trials[0].dataset))
                )
        except (InputError, OSError) as error:
            if required:
                raise InputError(f"--images needs the data set of {task.name}: {error}") from None
            caveats.append(f"No images of {task.name} are shown, as its data set is out of reach.")
        tasks.append(task)
    return replace(results, tasks=tasks, caveats=caveats)


def _open(plan: Plan, digest: str) -> Dataset:
    dataset = Dataset.open(locate(plan.data[digest].path))
    if dataset.manifest.digest != digest:
        raise InputError(f"{dataset.folder} has changed since the sweep ran. Run the sweep again.")
    return dataset


def read_pictures(dataset: Dataset, images: Sequence[str]) -> dict[str, NDArray[np.uint8]]:
    """Read the images with tarfile, since importing WebDataset would load torch."""
    wanted = set(images)
    ids = dataset.index().images
    pictures = {}
    rows = np.flatnonzero([image in wanted for image in ids])
    shards = dataset.manifest.shard_of(rows)
    for number in np.unique(shards):
        with tarfile.open(fileobj=dataset.read(dataset.manifest.shards[number])) as tar:
            for row in rows[shards == number].tolist():
                member = tar.extractfile(f"{row:08d}.png")
                picture = Image.fromarray(decode(dataset, row, member.read() if member else b""))
                picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
                pictures[ids[row]] = np.asarray(picture)
    return pictures
