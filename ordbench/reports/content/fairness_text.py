"""The fairness table and its warnings, which `plan` and the report share."""

from collections.abc import Iterator, Sequence

from ordbench.reports.analysis import fairness
from ordbench.reports.analysis.fairness import DECODER, TUNED, Differences
from ordbench.reports.results import Task, by_key
from ordbench.reports.tables import Table
from ordbench.reports.wording import MOST_NAMES, listed
from ordbench.scoring.decoders import OWN

TITLE = "Fairness: what differs besides the head"
ALIKE = "The methods differ in nothing but their heads."
USE_AUTO = "For a fair comparison, set select.decoder to auto in the sweep file."
_LABELS = {
    DECODER: "decoder",
    "train.sampling": "sampling",
    "train.epochs": "epochs",
    "data.augment": "augmentation",
    "data.path": "data set",
}


def label(key: str) -> str:
    return _LABELS.get(key, key)


def alike(tasks: Sequence[Task]) -> str:
    """Say that only the heads differ, and for a single task how much training each one gets."""
    if len(tasks) > 1 or not (budgets := fairness.budgets(tasks[0])):
        return ALIKE
    (images,), (steps,) = budgets.values()
    return f"{ALIKE} Each run sees {images} images in {steps} optimiser steps."


def table(found: Differences, task: Task | None, title: str = TITLE) -> Table:
    """List what differs. The `task`'s images seen and optimiser steps are added even if equal."""
    shown = found | fairness.budgets(task) if found and task else found
    rows = [
        ["" if index else label(key), value, listed(methods)]
        for key, values in shown.items()
        for index, (value, methods) in enumerate(values.items())
    ]
    note = "A gap between two methods may come from any of these, and not from their heads."
    return Table(title, ["setting", "value", "methods"], rows, (0, 1, 2), note, name="fairness")


def tables(tasks: Sequence[Task]) -> list[Table]:
    """Make one table for each set of tasks whose methods differ in the same ways."""
    found = {task.name: fairness.differences(task) for task in tasks}
    groups = by_key((repr(of_task), name) for name, of_task in found.items() if of_task)
    named = {task.name: task for task in tasks}
    return [
        table(
            found[names[0]],
            None if names[1:] else named[names[0]],
            TITLE + (f", on {listed(names, 4)}" if names != [*found] else ""),
        )
        for names in groups.values()
    ]


def idle_hinge(task: Task) -> Iterator[str]:
    """Say which methods are softmax under another name."""
    if names := fairness.equal_to_softmax(task):
        yield (
            f"{listed(names)} {'equal' if names[1:] else 'equals'} softmax here: CNNPOR's hinge "
            "has nothing to train on a frozen backbone without a backbone.neck."
        )


def warnings(tasks: Sequence[Task]) -> list[str]:
    """Warn of the unequal treatment that a sweep's author is unlikely to have meant."""
    return list(dict.fromkeys(text for task in tasks for text in _warnings(task)))


def _warnings(task: Task) -> Iterator[str]:
    yield from idle_hinge(task)
    found = fairness.differences(task)
    if DECODER in found and task.shared_rule == OWN:
        yield (
            f"The methods use different decoders: {by_value(found[DECODER])}. That alone can make "
            f"one head look better. {USE_AUTO}"
        )
    for key, values in found.items():
        tuned = [name for text in values if text.startswith(TUNED) for name in values[text]]
        fixed = [name for text in values if not text.startswith(TUNED) for name in values[text]]
        if tuned and fixed and key != DECODER:
            yield f"{key} is tuned for {listed(tuned)}, but not for {listed(fixed)}."


def by_value(methods: dict[str, list[str]]) -> str:
    """Write "mode for a and b; median for c"."""
    return "; ".join(f"{value} for {listed(names, MOST_NAMES)}" for value, names in methods.items())
