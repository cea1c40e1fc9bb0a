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


def table(found: Differences, title: str = TITLE) -> Table:
    rows = [
        ["" if index else label(key), value, listed(methods)]
        for key, values in found.items()
        for index, (value, methods) in enumerate(values.items())
    ]
    note = "A gap between two methods may come from any of these, and not from their heads."
    return Table(title, ["setting", "value", "methods"], rows, (0, 1, 2), note, name="fairness")


def tables(tasks: Sequence[Task]) -> list[Table]:
    """Make one table for each set of tasks whose methods differ in the same ways."""
    found = {task.name: fairness.differences(task) for task in tasks}
    alike = by_key((repr(of_task), name) for name, of_task in found.items() if of_task)
    return [
        table(found[names[0]], TITLE + (f", on {listed(names, 4)}" if names != [*found] else ""))
        for names in alike.values()
    ]


def warnings(tasks: Sequence[Task]) -> list[str]:
    """Warn of the unequal treatment that a sweep's author is unlikely to have meant."""
    return list(dict.fromkeys(text for task in tasks for text in _warnings(task)))


def _warnings(task: Task) -> Iterator[str]:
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
