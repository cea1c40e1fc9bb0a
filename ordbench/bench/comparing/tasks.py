"""Arranges the runs of another tool's table as a task, and adds those that are missing."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ordbench.bench.comparing.run_keys import RunKey
from ordbench.reports.results import Label, Method, Run, Task, by_key
from ordbench.settings import describe_setting


def build_task(
    name: str,
    runs: Mapping[RunKey, Run],
    data: Sequence[str],
    test_over_train: float | None = None,
    is_named_by_level: bool = False,
    are_numbered: bool = False,
) -> Task:
    """Build a task. Each setting of a grid is a method, since no validation chose among them.

    If the runs `are_numbered` by their order, and not by real seeds, none can be missing.
    """
    folds = _ordered(key.fold for key in runs)
    filled = by_key(((key.task, key.method, key.setting), (key.fold, key.seed)) for key in runs)
    # Predictions under one seed, such as a human reader's, are all that this method has.
    seeds_of = by_key(((key.task, key.method, key.setting), key.seed) for key in runs)
    predicting = {key[:3] for key, run in runs.items() if run.predictions("test")}
    alone = {name for name in predicting if are_numbered or len(set(seeds_of[name])) == 1}
    seeded = [own for name, own in filled.items() if name not in alone]
    slots = {slot for own in seeded for slot in own}
    seeds = _ordered(seed for _, seed in slots)
    # A run is missing only if the methods share their seeds: most or one of them have them all.
    are_most_filled = 2 * sum(map(len, seeded)) > len(seeded) * len(slots)
    share_seeds = are_most_filled or any(len(own) == len(slots) for own in seeded)
    if not share_seeds or len(slots) < len(seeds) * len(folds):
        by_fold = by_key(((key.method, key.setting, key.fold), key.seed) for key in runs)
        seeds = max(map(_ordered, by_fold.values()), key=len)

    methods = []
    grids: dict[str, list[Run]] = defaultdict(list)
    for (task, method, setting), own in filled.items():
        planned = slots if share_seeds else set(own)
        if (task, method, setting) in alone:
            planned = {(fold, seed) for fold in folds for _, seed in own}
        expected = sorted(planned, key=lambda slot: [*map(_sort_key, slot)])
        keys = [RunKey(task, method, setting, fold, seed) for fold, seed in expected]
        cell = [runs.get(key) or key.run("missing", reason="not in the file") for key in keys]
        title = setting[0][1] if is_named_by_level else describe_setting(dict(setting))
        methods.append(Method(", ".join(filter(None, (method, title))), cell))
        if setting:
            grids[method] += cell

    if len(folds) > 1 and test_over_train is None:
        test_over_train = 1 / (len(folds) - 1)
        assumed = (
            f"The folds are taken to be a {len(folds)}-fold cross-validation, with "
            f"{test_over_train:.3g} test images for each training image. --test-over-train gives "
            "another ratio."
        )
        data = [*data, assumed]
    return Task(
        *(name, data, methods, seeds, folds, test_over_train or math.nan),
        factorial=[Method(method, grid) for method, grid in grids.items()],
        has_validation=all(run.val for run in runs.values() if run.state == "done"),
    )


def _ordered(labels: Iterable[Label]) -> list[Label]:
    return sorted(set(labels), key=_sort_key)


def _sort_key(label: Label) -> tuple[bool, Label]:
    """Put numbers before texts."""
    return isinstance(label, str), label
