"""The text of the sweep file that `ordbench init` writes."""

import json
import math
from dataclasses import dataclass

import yaml

from ordbench.bench.starting.recipes import Keys, Recipe
from ordbench.errors import count

_SWEEP = """\
# Families of ordinal heads, treated alike. docs/reference/sweep-keys.md explains every key.
{notes}name: {name}
seeds: {seeds}
{folds}{tuning}
{precision}train: {train}
tasks:
  {name}:
    # There are no flips, since a flip can change a label. If it cannot here, use augment: {flips}.
    data: {{path: {path}, augment: {augment}}}
    backbone: {backbone}
methods:
{methods}report: {{baseline: softmax}}
"""


@dataclass(frozen=True)
class SweepSize:
    """How much each head trains."""

    epochs: int
    seeds: int
    folds: int
    search_trials: int = 0

    @property
    def runs(self) -> int:
        return (self.search_trials + self.seeds) * self.folds

    def __str__(self) -> str:
        runs = f"{count(self.seeds, 'seed')} of {count(self.epochs, 'epoch')}"
        if self.folds > 1:
            runs += f" on each of {self.folds} folds"
        if self.search_trials:
            return f"{self.search_trials} search trials and then {runs}"
        return f"{runs}, without a search"


def sweep_text(
    name: str, path: str, all_folds: int, recipe: Recipe, size: SweepSize, notes: list[str]
) -> str:
    """Write a sweep on the data set at `path`, with `notes` as comments at its top."""
    train = {
        "epochs": size.epochs,
        **recipe.train,
        **({} if size.search_trials else recipe.untuned),
    }
    folds = f"folds: {list(range(size.folds))}  # Remove this line to run all {all_folds}.\n"
    precision = "# On a processor without bfloat16, remove `precision`.\n"
    resize = {"resize": recipe.resize} if recipe.resize else {}
    return _SWEEP.format(
        notes="".join(f"# {note}\n" for note in notes),
        name=json.dumps(name, ensure_ascii=False),
        seeds=list(range(size.seeds)),
        folds=folds if size.folds < all_folds else "",
        tuning=_tuning(recipe, size.search_trials),
        precision=precision if "precision" in train else "",
        train=_in_one_line(train),
        path=json.dumps(path, ensure_ascii=False),
        augment=_in_one_line(resize) if resize else "none",
        flips=_in_one_line(resize | {"hflip": True}) if resize else "hflip",
        backbone=_in_one_line(recipe.backbone),
        methods="".join(f"  {head}: {{head: {{name: {head}}}}}\n" for head in recipe.heads),
    )


def _tuning(recipe: Recipe, trials: int) -> str:
    """Write the search, or else a comment on how to add one."""
    space = [f"space: {_in_one_line(recipe.space)}"] if recipe.space else []
    if trials:
        search = f"search: {{trials: {trials}}}  # Each head gets the same budget to tune itself."
        return "\n".join([search, *space])
    advice = f"To tune each head, remove {', '.join(recipe.untuned)} from `train`, and add:"
    return "\n".join(f"# {line}" for line in [advice, "search: {trials: 8}", *space])


def _in_one_line(keys: Keys) -> str:
    return yaml.safe_dump(keys, default_flow_style=True, sort_keys=False, width=math.inf).strip()
