"""Each difference as a mean over the data sets: findings, a table, forest plots and pooled.csv."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.analysis.comparison import against
from ordbench.reports.analysis.data_sets import Pooled
from ordbench.reports.content import verdicts
from ordbench.reports.content.references import cite
from ordbench.reports.content.topic import Topic
from ordbench.reports.content.topics import differences, ranking
from ordbench.reports.content.verdicts import RELATIONS, TESTED_RELATIONS, caveat_if_decided
from ordbench.reports.csv_files import Rows
from ordbench.reports.document import Bullets
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, GREY, label
from ordbench.reports.figures.intervals import COLOURS, draw_intervals, draw_zero, name_rows
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.results import by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.tables import Table
from ordbench.reports.wording import MOST_NAMES, estimate, listed, number, with_arrow

MOST_ROWS = 40
PANELS_PER_ROW = 4


def _findings(analysis: Analysis) -> Iterator[Bullets]:
    sentences = [
        f"{listed(tasks, MOST_NAMES)} are not independent, as they share their data set or "
        "test images. They count as one data set."
        for tasks in analysis.data_sets.values()
        if len(tasks) > 1
    ]
    sentences += [*_on_average(analysis), *_on_every_task(analysis), *ranking.sentences(analysis)]
    yield Bullets(sentences, "Over all tasks" if analysis.has_focus else "")


def _on_average(analysis: Analysis) -> Iterator[str]:
    means = [pooled.mean for pooled in analysis.pooled]
    sets = " or ".join(map(str, sorted({c.pairs for c in means})))
    by_finding = by_key((c.finding, c) for c in means)
    for verdict, relation in TESTED_RELATIONS.items():
        if group := by_finding[verdict]:
            names = [f"{c.a} ({estimate(c.difference)}{caveat_if_decided(c)})" for c in group]
            excludes_zero = verdict == "inconclusive" and any(c.difference.p < LEVEL for c in group)
            why = f", after Holm's correction for {len(means)} pairs" if excludes_zero else ""
            yield (
                f"On average over {sets} data sets, {listed(names, MOST_NAMES)} "
                f"{'are' if len(group) > 1 else 'is'} {relation} {group[0].b}{why}."
            )
    for note, group in by_key((c.note, c) for c in by_finding["untested"]).items():
        yield (
            f"Over {sets} data sets, {listed([c.a for c in group], MOST_NAMES)} cannot be tested "
            f"against {group[0].b}: {note}."
        )


def _on_every_task(analysis: Analysis) -> Iterator[str]:
    baseline = analysis.results.question.baseline
    comparisons = [c for task in analysis.tasks for c in task.comparisons]
    firm = (c for c in against(baseline, comparisons) if not c.rests_on_decoder)
    by_method = by_key((c.a, c.verdict) for c in firm)
    for verdict, relation in RELATIONS.items():
        names = [
            name for name, each in by_method.items() if each == [verdict] * len(analysis.tasks)
        ]
        if names and len(analysis.tasks) > 1:
            verb = "are" if len(names) > 1 else "is"
            yield f"{listed(names, MOST_NAMES)} {verb} {relation} {baseline} on every task."


def _kind_of_mean(analysis: Analysis) -> str:
    return "plain" if analysis.results.question.equal_weights else "random-effects"


def table(analysis: Analysis) -> Table:
    every = analysis.every_pooled
    question = analysis.results.question
    title = f"Mean difference in test {with_arrow(question.metric, question)} over the data sets"
    family = {f"{p.mean.a} minus {p.mean.b}": p.mean for p in every}
    note = f"A {_kind_of_mean(analysis)} mean, whose interval covers the choice of data sets."
    if not question.equal_weights:
        note += " The SD is that of the true difference from one data set to another."
    plain = verdicts.verdict_table("pooled", title, "data sets", family, note, analysis.tasks[0])
    if question.equal_weights:
        return plain
    rows = [[*row, number(p.between_sd)] for row, p in zip(plain.rows, every, strict=True)]
    return replace(plain, header=[*plain.header, "SD"], rows=rows)


def forest_plots(analysis: Analysis) -> list[Plots]:
    """List the plots of differences with the shortest first, as that one opens the report."""
    figures = [differences.figure]
    if analysis.every_pooled:
        figures.insert(0, forest)
    if len(analysis.every_pooled) > PANELS_PER_ROW:
        figures.insert(0, _means_only)
    return [Plots(figure(analysis)) for figure in figures]


def _chosen_to_draw(analysis: Analysis, most: int) -> list[Pooled]:
    pairs = analysis.every_pooled
    return canvas.chosen_to_draw(pairs, most, analysis.results, lambda p: [p.mean.a, p.mean.b])


def forest(analysis: Analysis) -> Iterator[Drawing]:
    """Draw each pair's difference on each data set, and their mean, in one panel per pair."""
    every = analysis.every_pooled
    question = analysis.results.question
    shown = _chosen_to_draw(analysis, canvas.MOST_PANELS)
    names = list(analysis.data_sets)[:MOST_ROWS]
    labels = [*(label(name, 30) for name in names), "mean"]
    margins = canvas.Margins(canvas.room_for(labels))
    titles = [f"{pooled.mean.a} − {pooled.mean.b}" for pooled in shown]
    size = (2.6 if len(shown) <= 2 else 1.9, 0.22 * len(labels) + 0.4)
    x_label = f"difference in test {question.name_of(question.metric)}"
    figure, axes = canvas.panels(titles, x_label, "", margins, size, PANELS_PER_ROW)
    last = len(names) + 0.3
    for ax, pooled in zip(axes, shown, strict=True):
        draw_zero(ax, question.margin)
        for row, name in enumerate(names):
            if d := pooled.by_data_set.get(name):
                ax.plot([d.lo, d.hi], [row, row], color=GREY)
                ax.plot(d.diff, row, "s", color=GREY)
        mean = pooled.mean.difference
        if mean.tested:
            corners = [mean.lo, mean.diff, mean.hi, mean.diff]
            ax.fill(corners, last + np.array([0, -0.3, 0, 0.3]), color=BLUE, zorder=3)
        else:
            ax.plot(mean.diff, last, "D", color=BLUE)
    axes[0].set(yticks=[*range(len(names)), last], yticklabels=labels, ylim=(last + 0.7, -0.7))
    caption = (
        "Each data set's difference with its 95% interval. The diamond is the "
        f"{_kind_of_mean(analysis)} mean and spans its 95% interval; "
        f"{'right' if question.higher_is_better else 'left'} of zero favours the first method."
    )
    if any(pooled.mean.is_confounded for pooled in shown):
        caption += " The decoders differ; the table gives each verdict with one decoder too."
    caption += canvas.omission_note(len(shown), len(every))
    caption += canvas.omission_note(len(names), len(analysis.data_sets))
    yield Drawing("forest", "Differences over the data sets", caption, figure)


def _means_only(analysis: Analysis) -> Iterator[Drawing]:
    """Draw only the forest plot's means, one row per pair, where its panels would be too many."""
    every = analysis.every_pooled
    question = analysis.results.question
    shown = [pooled.mean for pooled in _chosen_to_draw(analysis, MOST_ROWS)]
    has_one_rival = {c.b for c in shown} == {question.baseline}
    labels = [label(c.a if has_one_rival else f"{c.a} − {c.b}", 30) for c in shown]
    what = f"minus that of {label(question.baseline, 20)}" if has_one_rival else "difference"
    margins = canvas.Margins(canvas.room_for(labels))
    x_label = f"test {question.name_of(question.metric)} {what}"
    figure, (ax,) = canvas.panels([""], x_label, "", margins, (2.6, 0.22 * len(labels) + 0.3))
    draw_intervals(ax, shown, question.margin)
    name_rows(ax, labels)
    caption = f"{_kind_of_mean(analysis).capitalize()} means with 95% intervals. {COLOURS}"
    caption += canvas.omission_note(len(shown), len(every))
    yield Drawing("forest-means", "Mean differences over the data sets", caption, figure)


def _pooled_csv(analysis: Analysis) -> Rows:
    yield [
        *("metric", "a", "b", "diff", "lo", "hi", "p", "p_holm", "verdict"),
        *("data_sets", "between_sd", "note", *verdicts.SHARED_DECODER_COLUMNS),
    ]
    for pooled in analysis.every_pooled:
        c, d = pooled.mean, pooled.mean.difference
        yield [
            *(analysis.results.question.metric, c.a, c.b, d.diff, d.lo, d.hi, d.p, c.p_holm),
            *(c.verdict, c.pairs, pooled.between_sd, verdicts.csv_note(c)),
            *verdicts.shared_decoder_cells(c),
        ]


def _methods(analysis: Analysis) -> Iterator[str]:
    if len(analysis.data_sets) < len(analysis.tasks):
        yield "Tasks that share test images were averaged, and counted as one data set."
    if analysis.every_pooled and analysis.results.question.equal_weights:
        yield "Differences were averaged over the data sets with equal weights and a t interval."
    elif analysis.every_pooled:
        yield (
            "Differences were averaged over the data sets by a random-effects model, with the "
            f"variance between data sets estimated iteratively {cite('paule1982')} and a t "
            "interval from the larger of a model-based and a robust variance "
            f"{cite('knapp2003', 'sidik2006')}. Where a data set's own variance was unknown, all "
            "had equal weight."
        )


TOPIC = Topic(
    findings=_findings,
    across_tasks=lambda analysis: [table(analysis), *forest_plots(analysis)[1:]],
    methods=_methods,
    csv={"pooled": _pooled_csv},
)
