"""The methods' mean ranks over the data sets, with Friedman's and Wilcoxon's tests."""

import math
from collections.abc import Iterator
from dataclasses import astuple, fields
from typing import Any

from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.analysis.ranking import Ranking
from ordbench.reports.content.references import cite
from ordbench.reports.content.topic import Part, Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, label
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.ranking import Friedman, tasks_needed
from ordbench.reports.tables import Table
from ordbench.reports.wording import MOST_NAMES, listed, p_clause, p_value


def sentences(analysis: Analysis) -> Iterator[str]:
    """Say what the ranking found. This ends the list of findings that `pooled` begins."""
    if (ranking := analysis.ranking) is None:
        if len(analysis.data_sets) > 1 and any(len(t.methods) > 1 for t in analysis.tasks):
            yield "Nothing is ranked over data sets, as too many scores are lacking."
        return
    methods = len(ranking.mean_ranks)
    yield f"Over {ranking.data_sets} data sets, {_leaders(ranking)}."
    if analysis.unranked:
        yield f"That leaves out {listed(analysis.unranked, MOST_NAMES)}, for runs without a score."
    if left_out := [task.name for task in analysis.tasks if task.name not in ranking.tasks]:
        yield f"That leaves out {listed(left_out)}, where some method has no score."
    if (test := ranking.friedman) is None:
        yield (
            f"Mean ranks are not tested: it takes {tasks_needed(methods)} data sets before the "
            f"ranks of any two of {methods} methods can differ significantly."
        )
    elif math.isnan(test.p):
        yield "All methods tie on every data set, so there is nothing to test."
    else:
        yield (
            f"Friedman's test {'finds' if test.p < LEVEL else 'cannot tell'} that the methods "
            f"differ (χ² = {test.chi2:.2f}, df = {test.df}, {p_clause(test.p)}; Iman and "
            f"Davenport's F = {test.F:.2f}, {p_clause(test.p_F)})."
        )
        yield f"Wilcoxon's tests with Holm's correction {_pairs_told_apart(ranking)}."
    if shared := analysis.shared_ranking:
        tests = f", and Wilcoxon's tests {_pairs_told_apart(shared)}" if shared.pairs else ""
        yield f"With one decoder for all, {_leaders(shared)}{tests}."


def _leaders(ranking: Ranking) -> str:
    best = min(ranking.mean_ranks.values())
    leaders = [name for name, rank in ranking.mean_ranks.items() if rank == best]
    return (
        f"{listed(leaders, MOST_NAMES)} {'have' if len(leaders) > 1 else 'has'} the best mean "
        f"rank, {best:.2f} of {len(ranking.mean_ranks)}"
    )


def _pairs_told_apart(ranking: Ranking) -> str:
    apart = [f"{pair.a} above {pair.b}" for pair in ranking.pairs if pair.differ]
    if len(apart) > MOST_NAMES // 2:
        return f"tell {len(apart):,} of the {len(ranking.pairs):,} pairs apart"
    return f"rank {listed(apart, MOST_NAMES)}" if apart else "tell no two methods apart"


def _across_tasks(analysis: Analysis) -> Iterator[Part]:
    if (ranking := analysis.ranking) and ranking.friedman:
        yield Plots(_critical_difference(ranking, ranking.friedman.critical_difference))
        yield _wilcoxon_table(ranking)


def _critical_difference(ranking: Ranking, critical: float) -> Iterator[Drawing]:
    ranks = list(ranking.mean_ranks.values())
    cliques = ranking.cliques()
    names = [f"{label(name, 30)} ({rank:.2f})" for name, rank in ranking.mean_ranks.items()]
    half = math.ceil(len(names) / 2)
    side = canvas.room_for(names)
    depth = 0.5 * len(cliques) + half + 0.6
    margins = canvas.Margins(side, 0.05, right=side)
    figure, (ax,) = canvas.panels([""], "", "", margins, (4.5, 0.22 * (depth + 3)))
    ax.set(xlim=(1, len(names)), ylim=(depth, -3))
    ax.set_axis_off()
    line: dict[str, Any] = {"color": "black", "linewidth": 0.8, "clip_on": False}
    ax.plot([1, len(names)], [0, 0], **line)
    for tick in range(1, len(names) + 1, math.ceil(len(names) / 20)):
        ax.plot([tick, tick], [0, -0.3], **line)
        ax.text(tick, -0.5, str(tick), ha="center")
    for index, (name, rank) in enumerate(zip(names, ranks, strict=True)):
        is_left = index < half
        y = 0.5 * len(cliques) + 1 + (index if is_left else len(names) - 1 - index)
        edge, align = (1, "right") if is_left else (len(names), "left")
        ax.plot([rank, rank, edge], [0, y, y], **line)
        ax.text(edge, y, f"\N{EN SPACE}{name}\N{EN SPACE}", ha=align, va="center")
    for index, (first, last) in enumerate(cliques, 1):
        ends = [ranks[first], ranks[last]]
        ax.plot(ends, [0.5 * index] * 2, "-o", color=BLUE, linewidth=3, ms=3, clip_on=False)
    ax.plot([1, 1 + critical], [-1.9, -1.9], "-|", **line)
    ax.text(1 + critical / 2, -2.3, f"CD = {critical:.2f}", ha="center")
    caption = (
        f"Mean ranks over {ranking.data_sets} data sets, the best on the left. A bar joins methods "
        "that Wilcoxon's tests with Holm's correction cannot tell apart. Nemenyi's critical "
        "difference (CD) is drawn for scale."
    )
    yield Drawing("critical-difference", "Critical-difference diagram", caption, figure)


def _wilcoxon_table(ranking: Ranking) -> Table:
    rows = []
    for p in ranking.pairs:
        numbers = [str(p.wins), str(p.losses), p_value(p.p), p_value(p.p_holm)]
        rows.append([p.a, p.b, *numbers, "differ" if p.differ else "inconclusive"])
    header = ["a", "b", "a wins", "b wins", "p", "Holm p", "verdict"]
    note = "Exact signed-rank tests on one mean per data set. Friedman's test must also reject."
    title = f"Wilcoxon tests over {ranking.data_sets} data sets"
    return Table(title, header, rows, (0, 1, 6), note, name="wilcoxon")


def _friedman_csv(analysis: Analysis) -> Rows:
    yield ["method", "mean_rank", "tasks", "chi2", "df", "p", "F", "p_F", "critical_difference"]
    if ranking := analysis.ranking:
        test = astuple(ranking.friedman) if ranking.friedman else [None] * len(fields(Friedman))
        yield from ([*pair, ranking.data_sets, *test] for pair in ranking.mean_ranks.items())


def _wilcoxon_csv(analysis: Analysis) -> Rows:
    yield ["a", "b", "wins", "losses", "p", "p_holm", "differ"]
    yield from map(astuple, analysis.ranking.pairs if analysis.ranking else ())


def _methods(analysis: Analysis) -> Iterator[str]:
    if analysis.ranking and analysis.ranking.friedman:
        yield (
            "With one mean per data set, methods were compared by Friedman's test "
            f"{cite('demsar2006')}, and then in pairs by Wilcoxon's signed-rank test with Holm's "
            f"correction {cite('benavoli2016', 'holm1979')}."
        )


TOPIC = Topic(
    across_tasks=_across_tasks,
    methods=_methods,
    csv={"friedman": _friedman_csv, "wilcoxon": _wilcoxon_csv},
)
