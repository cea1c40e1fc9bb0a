"""The demo's data set and sweep file."""

from pathlib import Path

from ordbench.bench.starting.demo_images import damaged_patches
from ordbench.data.importing import import_dataset
from ordbench.data.manifest import MANIFEST
from ordbench.files import write_atomically

DEMO_FOLDER = Path("ordbench-demo")
SWEEP = """\
# Edit this file and run `ordbench run` on it: only the new trials are trained.
name: demo
seeds: [0, 1, 2, 3, 4]
train: {epochs: 10, batch_size: 64, lr: 3e-3}
tasks:
  damage:
    data: {path: shards, augment: flips}
    backbone: {name: small_cnn}
methods:
  softmax: {head: {name: softmax}}
  clm: {head: {name: clm}}
  gp: {head: {name: gp}}
  cnnpor: {head: {name: cnnpor}}
  unimodal: {head: {name: unimodal}}
  constant: {head: {name: constant}}
report: {baseline: softmax}
"""


def prepare_demo(folder: Path) -> Path:
    """Write what `folder` lacks, keeping the user's edits, and return the sweep file."""
    if not (folder / "shards" / MANIFEST).exists():
        import_dataset(damaged_patches(), folder / "shards")
    sweep = folder / "demo.yaml"
    if not sweep.exists():
        write_atomically(sweep, SWEEP.encode())
    return sweep
