"""The scores and gaps of the levels of a column, such as sex, for `report --by`."""

from collections.abc import Iterator

from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import FEWEST_GROUPS
from ordbench.reports.analysis.subgroups import (
    FEWEST_TESTED_GROUPS,
    Level,
    Subgroups,
    analyse_subgroups,
)
from ordbench.reports.content.references import cite
from ordbench.reports.content.score_cells import with_interval
from ordbench.reports.content.topic import Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.document import Bullets
from ordbench.reports.results import by_key
from ordbench.reports.stats.means import Estimate
from ordbench.reports.tables import Table
from ordbench.reports.wording import interval, listed, p_value, signed, slug, with_arrow

MOST_GAPS = 6


def _by_column(task: TaskAnalysis) -> list[Subgroups]:
    return task.computed(analyse_subgroups)


def _findings(analysis: Analysis) -> Iterator[Bullets]:
    for task in analysis.tasks:
        title = f"Subgroups of {task.name}" if len(analysis.tasks) > 1 else "Subgroups"
        yield Bullets([_finding(task, found) for found in _by_column(task)], title)


def _finding(task: TaskAnalysis, found: Subgroups) -> str:
    metric = task.question.name_of(found.gap_metric)
    by_verdict = by_key((gap.verdict, gap) for gap in found.gaps)
    if differing := by_verdict["differ"]:
        gaps = [
            f"{g.method} ({g.a.name} minus {g.b.name} is {signed(g.difference.diff)})"
            for g in differing
        ]
        text = f"{metric} differs between levels for {listed(gaps, MOST_GAPS)}."
    elif by_verdict["inconclusive"]:
        text = f"no gap in {metric} is clear, which does not show that there is none."
    else:
        text = "no gap could be tested, as that needs two large enough levels."
    if small := [level.name for level in found.levels if level.is_small]:
        text += f" Too small to rely on, with under {FEWEST_GROUPS} groups: {listed(small)}."
    if found.without_level:
        text += f" Left out: {count(found.without_level, 'test image')} without a level."
    return f"By {found.column}, {text}"


def _tables(task: TaskAnalysis) -> Iterator[Table]:
    for found in _by_column(task):
        yield _score_table(task, found)
        yield _gap_table(task, found)


def _score_table(task: TaskAnalysis, found: Subgroups) -> Table:
    metrics = dict.fromkeys(score.metric for score in found.scores)
    header = ["method", found.column, "images", "groups"]
    header += [with_arrow(metric, task.question) for metric in metrics]
    cells = by_key(
        ((s.method, s.level), with_interval(Estimate.of(s.estimate))) for s in found.scores
    )
    rows = [
        [method, _flagged(level), f"{level.images:,}", f"{level.groups:,}", *scores]
        for (method, level), scores in cells.items()
    ]
    note = "Mean over seeds, with a 95% interval for the seeds and the sampling of test groups."
    if task.is_folded:
        note += " Each seed's predictions are pooled over the folds."
    if any(level.is_small for level in found.levels):
        note += (
            f" A small level has under {FEWEST_GROUPS} groups, so its intervals are rough; under "
            f"{FEWEST_TESTED_GROUPS} it has none."
        )
    name = f"by-{slug(found.column) or 'column'}"
    return Table(f"Test scores by {found.column}", header, rows, (0, 1), note, name=name)


def _gap_table(task: TaskAnalysis, found: Subgroups) -> Table:
    question = task.question
    title = f"Gaps in test {with_arrow(found.gap_metric, question)} by {found.column}"
    header = ["method", "a", "b", "a minus b", "95% interval", "Holm p", "verdict"]
    rows = [
        [
            *(g.method, _flagged(g.a), _flagged(g.b), signed(g.difference.diff)),
            *(interval(g.difference.lo, g.difference.hi), p_value(g.p_holm), g.verdict),
        ]
        for g in found.gaps
    ]
    note = (
        "The seeds-and-groups test, with Holm's correction over one method's pairs. A gap may come "
        "from a level's mix of ranks, as kappa falls when the ranks vary less."
    )
    if any(score.seeds == 1 for score in found.scores):
        note += " For a method with one run, the test is about that fitted model."
    if found.gap_metric != question.metric:
        note += (
            f" Gaps in {question.name_of(question.metric)} are not tested, since its value may "
            "depend on a level's size."
        )
    name = f"gaps-by-{slug(found.column) or 'column'}"
    return Table(title, header, rows, (0, 1, 2, 6), note, name=name)


def _flagged(level: Level) -> str:
    return f"{level.name} (small)" if level.is_small else level.name


def _scores_csv(analysis: Analysis) -> Rows:
    yield [
        *("task", "column", "level", "method", "metric", "mean", "sd", "n", "lo", "hi"),
        *("images", "groups", "small"),
    ]
    for task, found in ((t, column) for t in analysis.tasks for column in _by_column(t)):
        for s in found.scores:
            yield [
                *(task.name, found.column, s.level.name, s.method, s.metric),
                *(s.estimate.diff, s.sd, s.seeds, s.estimate.lo, s.estimate.hi),
                *(s.level.images, s.level.groups, s.level.is_small),
            ]


def _gaps_csv(analysis: Analysis) -> Rows:
    yield [
        *("task", "column", "method", "metric", "a", "b", "diff", "lo", "hi", "p", "p_holm"),
        *("verdict", "small"),
    ]
    for task, found in ((t, column) for t in analysis.tasks for column in _by_column(t)):
        for g in found.gaps:
            d = g.difference
            yield [
                *(task.name, found.column, g.method, found.gap_metric, g.a.name, g.b.name),
                *(d.diff, d.lo, d.hi, d.p, g.p_holm, g.verdict, g.a.is_small or g.b.is_small),
            ]


def _methods(analysis: Analysis) -> Iterator[str]:
    yield (
        "Gaps between subgroups were tested with the variance over seeds and over the groups "
        f"of test images {cite('obuchowski1995')}, corrected within each method "
        f"{cite('holm1979')}."
    )


TOPIC = Topic(
    applies=lambda analysis: any(map(_by_column, analysis.tasks)),
    findings=_findings,
    tables=_tables,
    terminal=lambda task: (_score_table(task, found) for found in _by_column(task)),
    methods=_methods,
    csv={"subgroups": _scores_csv, "subgroup_gaps": _gaps_csv},
)
