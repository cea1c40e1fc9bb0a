"""The choices of `ordbench init`: how to import a user's images, and a fair first sweep on them."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

from ordbench.arguments import flag_of
from ordbench.backbones import create_backbone
from ordbench.bench.planning.planner import Planner
from ordbench.bench.resources.gpus import gpus_here
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.running.costs import SweepPreview, preview_sweep
from ordbench.bench.running.progress import Observer
from ordbench.data.building.encoding import natural_size
from ordbench.data.listing import Listing
from ordbench.data.manifest import MANIFEST, Dataset
from ordbench.data.options import ImportOptions
from ordbench.errors import InputError, count, describe_error
from ordbench.files import user_path, write_atomically
from ordbench.remote import locate
from ordbench.reports.analysis.comparison import FEWEST_GROUPS
from ordbench.reports.wording import duration
from ordbench.torch_state import default_torch_state

FEWEST_TEST_IMAGES = 1000
"""With fewer, one split's intervals are wider than most gaps between heads."""
FOLDS = 5
LARGEST_FROM_SCRATCH = 64
"""Up to this side, a small network trains quickly, and a pretrained one is of little use."""
SIDE_ON_A_CPU, SIDE_ON_A_GPU = 112, 224
_RESNET = "resnet18.a1_in1k"
_SWEEP = """\
# Five families of ordinal heads, treated alike. docs/reference/sweep-keys.md explains every key.
{cost}
name: {name}
seeds: {seeds}
search: {{trials: 8}}  # Each head gets the same budget to tune its rate, weight decay and options.
{space}train: {{epochs: {epochs}, batch_size: {batch}}}
tasks:
  {name}:
    # {splits}
    # There are no flips, since a flip can change a label. If it cannot here, use augment: hflip.
    data: {{path: {path}, augment: none}}
    # {reason}
    backbone: {backbone}
methods:
  softmax: {{head: {{name: softmax}}}}
  clm: {{head: {{name: clm}}}}
  gp: {{head: {{name: gp}}}}
  cnnpor: {{head: {{name: cnnpor}}}}
  unimodal: {{head: {{name: unimodal}}}}
report: {{baseline: softmax}}
"""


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
    largest = SIDE_ON_A_GPU if gpus_here().names else SIDE_ON_A_CPU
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


def write_sweep(dataset: Dataset, file: Path, observer: Observer) -> SweepPreview:
    """Write the sweep file, with the estimate of its cost on this machine."""
    folder, folds = dataset.folder, dataset.manifest.folds
    if isinstance(folder, Path):
        folder = Path(os.path.relpath(folder.resolve(), file.resolve().parent))
    images = min(sum(fold.counts["train"]) for fold in folds)
    values = {
        "name": json.dumps(name_for(dataset.folder), ensure_ascii=False),
        "path": json.dumps(str(folder), ensure_ascii=False),
        "seeds": [0, 1, 2] if folds[1:] else [0, 1, 2, 3, 4],
        "batch": 64 if images >= 2000 else 32 if images >= 500 else 16,
        "splits": _splits(dataset, observer),
        **_backbone(dataset, observer),
    }
    write_atomically(file, _SWEEP.format(cost="", **values).encode())
    found = preview_sweep(Planner.read(file).plan, {}, RunOptions())
    cost = (
        f"# {count(found.left.to_do, 'trial')}, which take about {duration(found.seconds)} on the "
        "machine that wrote this file."
    )
    write_atomically(file, _SWEEP.format(cost=cost, **values).encode())
    observer.note(f"Wrote {file}.")
    return found


def _splits(dataset: Dataset, observer: Observer) -> str:
    first, *others = dataset.manifest.folds
    if others:
        return f"Every method runs on each of the data set's {1 + len(others)} folds."
    images = sum(first.counts["test"])
    if not _too_few(images, first.groups["test"]):
        return f"One split, with {count(images, 'test image')}."
    text = (
        f"One split of only {count(images, 'test image')} gives wide intervals. "
        f"Importing with --folds {FOLDS} narrows them."
    )
    observer.note(f"Warning: {text}")
    return text


@default_torch_state()
def _backbone(dataset: Dataset, observer: Observer) -> dict[str, object]:
    """Choose the backbone, with the epochs and the range of learning rates that suit it."""
    size = dataset.manifest.size
    from_scratch = {
        "reason": "A small network from scratch, which is quick on images of this size.",
        "backbone": "{name: small_cnn}",
        "space": "",
        "epochs": 20,
    }
    if max(size) <= LARGEST_FROM_SCRATCH:
        return from_scratch
    try:
        create_backbone("timm", size, model=_RESNET, pretrained=True)
    except Exception as error:  # A download fails in many ways.
        observer.note(f"Warning: {_RESNET} cannot be fetched ({describe_error(error)}).")
        return from_scratch | {"reason": "A small network, as no pretrained one could be fetched."}
    pretrained = f"name: timm, model: {_RESNET}, pretrained: true"
    if gpus_here().names:
        reason = "An ImageNet ResNet-18, fine-tuned on this machine's GPU."
        return {
            "reason": reason,
            "backbone": f"{{{pretrained}}}",
            "space": "space: {train.lr: {log: [3e-5, 3e-3]}}  # Fine-tuning needs low rates.\n",
            "epochs": 10,
        }
    return from_scratch | {
        "reason": "An ImageNet ResNet-18, frozen since this machine has no GPU to fine-tune it.",
        "backbone": f"{{{pretrained}, frozen: true}}",
    }
