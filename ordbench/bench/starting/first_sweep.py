"""The choices of `ordbench init`: how to import a user's images, and a fair first sweep on them."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from ordbench.arguments import flag_of
from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.gpus import gpus_here
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.costs import SweepPreview, preview_sweep
from ordbench.bench.running.progress import Observer
from ordbench.bench.starting.recipes import SIDE_ON_A_CPU, recipes_for
from ordbench.bench.starting.short_trials import choose_recipe
from ordbench.bench.starting.sizing import TimedRecipe
from ordbench.bench.starting.sweep_text import sweep_text
from ordbench.data.building.encoding import natural_size
from ordbench.data.listing import Listing
from ordbench.data.manifest import MANIFEST, Dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, count
from ordbench.files import user_path, write_atomically
from ordbench.remote import locate
from ordbench.reports.analysis.comparison import FEWEST_GROUPS
from ordbench.reports.wording import duration
from ordbench.torch_state import default_torch_state

FEWEST_TEST_IMAGES = 1000
"""With fewer, one split's intervals are wider than most gaps between heads."""
FOLDS = 5
LARGEST_SIDE = 224
MOST_LARGE_IMAGES_ON_A_CPU = 20_000
HOUR = 3600


def name_for(source: object) -> str:
    """Make a name for a sweep and a folder from the last part of a path or URL."""
    text = str(source).rstrip("/")
    path = Path(text) if "://" in text else user_path(text).resolve()
    return "-".join(re.findall(r"\w+", path.stem if path.is_file() else path.name))[:50] or "images"


def imported_already(source: object, options: ImportOptions) -> Dataset | None:
    """Open `source` if `shard` has made it, which a URL is taken to mean."""
    place = locate(str(source))
    if isinstance(place, Path) and not (place / MANIFEST).is_file():
        return None
    for name, value in vars(options).items():
        if value and name != "overwrite":
            raise InputError(
                f"{source} is imported already, so {flag_of(name)} cannot apply. "
                "Leave it out, or give the folder of images."
            )
    return Dataset.open(place)


def with_size_and_folds(options: ImportOptions, listing: Listing) -> ImportOptions:
    """Add a size that suits this machine, and folds if one split would be too small."""
    items = listing.items
    is_affordable = len(items) <= MOST_LARGE_IMAGES_ON_A_CPU or gpus_here().names
    largest = LARGEST_SIDE if is_affordable else SIDE_ON_A_CPU
    if not (options.size or options.like) and max(natural_size(items)) > largest:
        options = replace(options, size=largest)
    is_given = any(item.split == "test" or item.fold is not None for item in items)
    is_asked = options.splits_anew or options.test_share is not None or listing.protocol.partitions
    groups = len({item.group or item.image for item in items})
    share = listing.protocol.test_share
    if not (is_given or is_asked) and _too_few(share * len(items), share * groups):
        options = replace(options, folds=max(min(FOLDS, groups - 1), 2))
    return options


def _too_few(test_images: float, test_groups: float) -> bool:
    return test_images < FEWEST_TEST_IMAGES or test_groups < FEWEST_GROUPS


@default_torch_state()
def write_sweep(dataset: Dataset, file: Path, observer: Observer) -> SweepPreview:
    """Choose a backbone and a size that suit the data and this machine, and write the file."""
    notes = [_splits(dataset, observer)]
    device = torch.device("cuda" if gpus_here().names else "cpu")
    observer.note("Timing this machine, to choose a backbone and the size of the sweep.")
    recipes = recipes_for(dataset, device, observer)
    candidates = [TimedRecipe.measure(dataset, recipe) for recipe in recipes]
    chosen, reasons = choose_recipe(dataset, candidates, device, observer)
    notes += [*reasons, f"Each head gets {chosen.size}."]
    observer.note(notes[-1])

    folder = dataset.folder
    if isinstance(folder, Path):
        folder = Path(os.path.relpath(folder.resolve(), file.resolve().parent))
    name, folds = name_for(dataset.folder), len(dataset.manifest.folds)
    text = partial(sweep_text, name, str(folder), folds, chosen.recipe, chosen.size)
    write_atomically(file, text(notes).encode())
    found = preview_sweep(Planner.read(file).plan, {}, RunOptions())
    cost = (
        f"{count(found.left.to_do, 'trial')}, which take about {duration(found.seconds)} on the "
        "machine that wrote this file, if it is otherwise idle."
    )
    write_atomically(file, text([cost, *notes]).encode())
    if found.seconds > HOUR:
        observer.note(
            f"Warning: even this smallest sweep takes about {duration(found.seconds)} here. "
            "To shorten it, import with a smaller --size, or set data.share in the file."
        )
    observer.note(f"Wrote {file}.")
    return found


def _splits(dataset: Dataset, observer: Observer) -> str:
    first, *others = dataset.manifest.folds
    if others:
        return f"The data set has {1 + len(others)} folds."
    images = sum(first.counts["test"])
    if not _too_few(images, first.groups["test"]):
        return f"One split, with {count(images, 'test image')}."
    text = (
        f"One split of only {count(images, 'test image')} gives wide intervals. "
        f"Importing with --folds {FOLDS} narrows them."
    )
    observer.note(f"Warning: {text}")
    return text
