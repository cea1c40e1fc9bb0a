"""The tested differences between the methods of each task, and pairwise.csv."""

import math
from collections.abc import Iterator
from typing import Any

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import (
    CORRECTED_T,
    GROUPS,
    PAIRED_T,
    SEEDS_AND_GROUPS,
    UNPAIRED,
    Comparison,
    against,
)
from ordbench.reports.content import verdicts
from ordbench.reports.content.topic import Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import label
from ordbench.reports.figures.intervals import draw_intervals, name_rows, verdict_legend
from ordbench.reports.figures.writing import Drawing
from ordbench.reports.stats.power import detectable_gap, detectable_limit, seeds_needed
from ordbench.reports.tables import LONG_TABLE, Table
from ordbench.reports.wording import MOST_NAMES, listed, with_arrow

MOST_ROWS = 60
MOST_DRAWN_PAIRS = 15
"""With more pairs than this, only those with the baseline are drawn."""
_TESTS = {
    SEEDS_AND_GROUPS: "The seeds-and-groups test, paired by seed.",
    UNPAIRED: "The seeds-and-groups test without pairs, where the methods' seeds differ.",
    GROUPS: "With one run on either side, a test over the test groups, about these fitted models.",
    CORRECTED_T: "The corrected t-test, paired by fold.",
    PAIRED_T: "The paired t-test over seeds, which holds for this test set only.",
}


def _findings(analysis: Analysis) -> Iterator[str]:
    """Say which verdicts leave out the randomness of training."""
    tested = [(t, c) for t in analysis.tasks for c in t.every_comparison if c.difference.tested]
    limited = [(task, c) for task, c in tested if c.is_of_fitted_models]
    if not limited:
        return
    single = dict.fromkeys(
        method.name
        for task, c in limited
        for method in task.methods
        if method.name in (c.a, c.b) and len(method.headline) == 1
    )
    who = listed(list(single), MOST_NAMES)
    who += " have one run each" if len(single) > 1 else " has one run"
    if all(len(method.headline) == 1 for task in analysis.tasks for method in task.methods):
        who = "Each method has one run"
    which = "the verdicts" if len(limited) == len(tested) else "the verdicts that involve one run"
    if analysis.every_pooled:
        which += " within a task"
    again = "Other seeds" if analysis.results.selected_by else "Training again, or another reader,"
    yield (
        f"{who}, so only the test groups are resampled, and {which} are about these fitted "
        f"models, not about the methods. {again} may give other verdicts."
    )


def _tables(task: TaskAnalysis) -> Iterator[Table]:
    question = task.question
    metric = with_arrow(question.metric, question)
    title = f"Test {metric} differences for every pair"
    if question.pairs == "baseline":
        title = f"Test {metric} minus that of {question.baseline}"
    families = {title: {verdicts.row_name(c, task): c for c in task.comparisons}}
    if task.focus and len(task.every_comparison) > len(task.comparisons):
        rivals = filter(None, [*task.focus.rivals, task.focus.best])
        families[f"Test {metric} of {question.focus} minus each rival's"] = {c.b: c for c in rivals}
    for title, family in families.items():
        tests = dict.fromkeys(_TESTS[c.test] for c in family.values() if c.difference.tested)
        yield verdicts.verdict_table("differences", title, "n", family, " ".join(tests), task)


def figure(analysis: Analysis) -> Iterator[Drawing]:
    """Draw the differences with their intervals, in one panel per task."""
    question = analysis.results.question
    by_task = {task.name: rows for task in analysis.tasks if (rows := _drawn_rows(task))}
    if not by_task or (analysis.ranking and not analysis.tests_used):
        return
    every = {name: [c.a, c.b] for rows in by_task.values() for name, c in rows.items()}
    names = canvas.chosen_to_draw(list(every), MOST_ROWS, analysis.results, lambda n: every[n])
    tasks = list(by_task)[: canvas.MOST_PANELS]
    labels = [label(name, 36) for name in names]
    left = canvas.room_for(labels)
    width = min((9.6 - left) / min(len(tasks), 5) - 0.2, 4.5)
    rows_are_pairs = names[0] not in (c.a for c in by_task[tasks[0]].values())
    what = "difference" if rows_are_pairs else f"minus that of {label(question.baseline, 30)}"
    titles = tasks if len(analysis.tasks) > 1 else [""]
    margins = canvas.Margins(left, bottom=0.8)
    size = (width, 0.24 * len(names) + 0.3)
    x_label = f"test {question.name_of(question.metric)} {what}"
    plot, axes = canvas.panels(titles, x_label, "", margins, size)
    handles: dict[str, Any] = {}
    for ax, task_name in zip(axes, tasks, strict=True):
        handles |= draw_intervals(ax, [by_task[task_name].get(n) for n in names], question.margin)
        ax.locator_params("x", nbins=max(int(1.8 * width), 3))
    name_rows(axes[0], labels)
    canvas.gridlines(axes)
    verdict_legend(plot, handles, left)
    band = f" The band is the margin of ±{question.margin:g}." if question.margin else ""
    caption = (
        f"Mean differences with 95% intervals; {'right' if question.higher_is_better else 'left'} "
        f"of zero is better.{band} Verdicts are after Holm's correction, and intervals before it."
    )
    drawn = (c for rows in by_task.values() for c in rows.values())
    if changing := list(dict.fromkeys(c.a for c in drawn if c.rests_on_decoder)):
        caption += f" One decoder for all would change a verdict of {listed(changing, MOST_NAMES)}."
    caption += canvas.omission_note(len(names), len(every))
    caption += canvas.omission_note(len(tasks), len(by_task))
    yield Drawing("differences", "Differences with intervals", caption, plot)


def _drawn_rows(task: TaskAnalysis) -> dict[str, Comparison]:
    """Choose a task's comparisons to draw, by their labels. There are none if none has a value."""
    baseline = task.question.baseline
    # The floor is so far off that it would leave the rest no room.
    floors = {m.name for m in task.methods if m.is_floor} - {baseline}
    family = [c for c in task.comparisons if not floors & {c.a, c.b}]
    if task.question.pairs == "all" and len(family) <= MOST_DRAWN_PAIRS:
        rows = {f"{c.a} − {c.b}": c for c in family}
    else:
        by_method = {c.a: c for c in against(baseline, family)}
        rows = {m.name: by_method[m.name] for m in task.methods if m.name in by_method}
    return {} if all(math.isnan(c.difference.diff) for c in rows.values()) else rows


def _pairwise_csv(analysis: Analysis) -> Rows:
    yield [
        *("task", "metric", "a", "b", "diff", "lo", "hi", "p", "p_holm", "test", "verdict"),
        *("n", "note", "margin", "p_equivalent", "var_seed", "var_test"),
        *("detectable", "detectable_limit", "seeds_needed"),
        *verdicts.SHARED_DECODER_COLUMNS,
    ]
    question = analysis.results.question
    for task in analysis.tasks:
        for c in task.every_comparison:
            d = c.difference
            with_more_seeds = [detectable_limit(d), seeds_needed(d, abs(d.diff))]
            yield [
                *(task.name, question.metric, c.a, c.b, d.diff, d.lo, d.hi, d.p, c.p_holm),
                *(c.test if d.tested else "none", c.verdict, c.pairs, verdicts.csv_note(c)),
                *(question.margin, c.p_equivalent, d.var_seed, d.var_test, detectable_gap(d)),
                *([None, None] if task.is_folded or c.test == GROUPS else with_more_seeds),
                *verdicts.shared_decoder_cells(c),
            ]


TOPIC = Topic(
    findings=_findings,
    tables=_tables,
    terminal=lambda task: (table for table in _tables(task) if len(table.rows) <= LONG_TABLE),
    csv={"pairwise": _pairwise_csv},
)
