"""The findings and tables of `report --by`."""

from collections.abc import Iterator

from ordbench.errors import count
from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.analysis.comparison import FEWEST_GROUPS
from ordbench.reports.analysis.subgroups import FEWEST_TESTED_GROUPS, Gap, Level, Subgroups
from ordbench.reports.results import by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.differences import Difference
from ordbench.reports.tables import Table
from ordbench.reports.wording import interval, listed, number, p_value, signed, with_arrow

MOST_GAPS = 6


def verdict(gap: Gap) -> str:
    return (
        "differ" if gap.p_holm < LEVEL else "inconclusive" if gap.difference.tested else "no test"
    )


def findings(task: TaskAnalysis) -> Iterator[str]:
    for found in task.subgroups:
        metric = task.question.name_of(found.gap_metric)
        by_verdict = by_key((verdict(gap), gap) for gap in found.gaps)
        if differing := by_verdict["differ"]:
            gaps = [
                f"{g.method} ({g.a.name} minus {g.b.name} is {signed(g.difference.diff)})"
                for g in differing
            ]
            text = f"{metric} differs between levels for {listed(gaps, MOST_GAPS)}."
        elif by_verdict["inconclusive"]:
            text = f"no gap in {metric} is clear, which does not show that there is none."
        else:
            text = "no gap could be tested, as that needs two seeds and two large enough levels."
        if small := [level.name for level in found.levels if level.is_small]:
            text += f" Too small to rely on, with under {FEWEST_GROUPS} groups: {listed(small)}."
        if found.without_level:
            text += f" Left out: {count(found.without_level, 'test image')} without a level."
        yield f"By {found.column}, {text}"


def tables(task: TaskAnalysis, found: Subgroups) -> list[Table]:
    question = task.question
    metrics = list(dict.fromkeys(score.metric for score in found.scores))
    cells = by_key(((s.method, s.level), _with_interval(s.estimate)) for s in found.scores)
    rows = [
        [method, _flagged(level), f"{level.images:,}", f"{level.groups:,}", *scores]
        for (method, level), scores in cells.items()
    ]
    header = ["method", found.column, "images", "groups"]
    header += [with_arrow(metric, question) for metric in metrics]
    note = "Mean over seeds, with a 95% interval for the seeds and the sampling of test groups."
    if task.is_folded:
        note += " Each seed's predictions are pooled over the folds."
    if any(level.is_small for level in found.levels):
        note += (
            f" A small level has under {FEWEST_GROUPS} groups, so its intervals are rough; under "
            f"{FEWEST_TESTED_GROUPS} it has none."
        )
    scores = Table(f"Test scores by {found.column}", header, rows, (0, 1), note)
    gaps = [
        [
            *(g.method, _flagged(g.a), _flagged(g.b), signed(g.difference.diff)),
            *(interval(g.difference.lo, g.difference.hi), p_value(g.p_holm), verdict(g)),
        ]
        for g in found.gaps
    ]
    title = f"Gaps in test {with_arrow(found.gap_metric, question)} by {found.column}"
    header = ["method", "a", "b", "a minus b", "95% interval", "Holm p", "verdict"]
    note = (
        "The seeds-and-groups test, with Holm's correction over one method's pairs. A gap may come "
        "from a level's mix of ranks, as kappa falls when the ranks vary less."
    )
    if found.gap_metric != question.metric:
        note += (
            f" Gaps in {question.name_of(question.metric)} are not tested, since its value may "
            "depend on a level's size."
        )
    return [scores, *([Table(title, header, gaps, (0, 1, 2, 6), note)] if gaps else [])]


def _flagged(level: Level) -> str:
    return f"{level.name} (small)" if level.is_small else level.name


def _with_interval(estimate: Difference) -> str:
    bounds = f" [{number(estimate.lo)}, {number(estimate.hi)}]" if estimate.tested else ""
    return number(estimate.diff) + bounds
