"""What differs between the methods besides their heads, and fairness.csv."""

from collections.abc import Iterator

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.fairness import (
    DECODER,
    FEATURE_METHOD,
    STAGES,
    TUNED_OPTIONS,
    budgets,
)
from ordbench.reports.content import fairness_text
from ordbench.reports.content.topic import Part, Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.document import Bullets
from ordbench.reports.wording import MOST_NAMES, listed


def sentences(task: TaskAnalysis) -> Iterator[str]:
    """Name what differs. Decoders have their own findings, and the methods are meant to differ."""
    yield from fairness_text.idle_hinge(task)
    meant = [DECODER, TUNED_OPTIONS, FEATURE_METHOD]
    if budgets(task):  # They show whether more stages also mean more training.
        meant.append(STAGES)
    keys = (key for key, values in task.differences.items() if key not in meant and len(values) > 1)
    if labels := [fairness_text.label(key) for key in keys]:
        yield (
            f"Besides their heads, the methods differ in {listed(labels, MOST_NAMES)}, which may "
            "explain a gap. See the fairness table."
        )


def _notes(task: TaskAnalysis) -> Iterator[Part]:
    if task.differences:
        yield fairness_text.table(task.differences, task)
    elif task.results.selected_by is not None and len(task.contenders) > 1:
        yield Bullets([fairness_text.alike([task])], fairness_text.TITLE)


def _fairness_csv(analysis: Analysis) -> Rows:
    yield ["task", "setting", "method", "value"]
    for task in analysis.tasks:
        for key, values in task.differences.items():
            yield from ([task.name, key, name, text] for text in values for name in values[text])


TOPIC = Topic(
    notes=_notes,
    terminal=lambda task: [fairness_text.table(task.differences, task)],
    csv={"fairness": _fairness_csv},
)
