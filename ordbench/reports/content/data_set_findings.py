"""What a report found over all its tasks and data sets."""

import math
from collections.abc import Iterator

from ordbench.reports.analysis.across_tasks import Ranking
from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.analysis.comparison import against
from ordbench.reports.content.decoder_findings import RELATIONS, qualified
from ordbench.reports.content.findings import MOST_NAMES
from ordbench.reports.results import by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.ranking import tasks_needed
from ordbench.reports.wording import estimate, listed, p_clause


def sentences(analysis: Analysis) -> Iterator[str]:
    for tasks in analysis.data_sets.values():
        if tasks[1:]:
            yield (
                f"{listed(tasks, MOST_NAMES)} are not independent, as they share their data set or "
                "test images. They count as one data set."
            )
    yield from _means(analysis)
    yield from on_every_task(analysis)
    yield from across_tasks(analysis)


def _means(analysis: Analysis) -> Iterator[str]:
    if not (means := [pooled.mean for pooled in analysis.pooled]):
        return
    sets = " or ".join(map(str, sorted({c.pairs for c in means})))
    by_verdict = by_key((str(c.verdict), c) for c in means if c.difference.tested)
    for verdict, relation in (RELATIONS | {"inconclusive": "too close to tell from"}).items():
        if group := by_verdict[verdict]:
            but = {c.a: "" if verdict == "inconclusive" else qualified(c) for c in group}
            names = [f"{c.a} ({estimate(c.difference)}{but[c.a]})" for c in group]
            excludes_zero = verdict == "inconclusive" and any(c.difference.p < LEVEL for c in group)
            why = f", after Holm's correction for {len(means)} pairs" if excludes_zero else ""
            yield (
                f"On average over {sets} data sets, {listed(names, MOST_NAMES)} "
                f"{'are' if group[1:] else 'is'} {relation} {group[0].b}{why}."
            )
    for note, group in by_key((c.note, c) for c in means if not c.difference.tested).items():
        yield (
            f"Over {sets} data sets, {listed([c.a for c in group], MOST_NAMES)} cannot be tested "
            f"against {group[0].b}: {note}."
        )


def on_every_task(analysis: Analysis) -> Iterator[str]:
    baseline = analysis.results.question.baseline
    comparisons = [c for task in analysis.tasks for c in task.comparisons]
    firm = (c for c in against(baseline, comparisons) if not c.rests_on_decoder)
    verdicts = by_key((c.a, c.verdict) for c in firm)
    for verdict, relation in RELATIONS.items():
        names = [name for name, each in verdicts.items() if each == [verdict] * len(analysis.tasks)]
        if names and len(analysis.tasks) > 1:
            verb = "are" if len(names) > 1 else "is"
            yield f"{listed(names, MOST_NAMES)} {verb} {relation} {baseline} on every task."


def across_tasks(analysis: Analysis) -> Iterator[str]:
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
        yield f"Wilcoxon's tests with Holm's correction {_apart(ranking)}."
    if shared := analysis.shared_ranking:
        tests = f", and Wilcoxon's tests {_apart(shared)}" if shared.pairs else ""
        yield f"With one decoder for all, {_leaders(shared)}{tests}."


def _leaders(ranking: Ranking) -> str:
    best = min(ranking.mean_ranks.values())
    leaders = [name for name, rank in ranking.mean_ranks.items() if rank == best]
    return (
        f"{listed(leaders, MOST_NAMES)} {'have' if len(leaders) > 1 else 'has'} the best mean "
        f"rank, {best:.2f} of {len(ranking.mean_ranks)}"
    )


def _apart(ranking: Ranking) -> str:
    apart = [f"{pair.a} above {pair.b}" for pair in ranking.pairs if pair.differ]
    if len(apart) > MOST_NAMES // 2:
        return f"tell {len(apart):,} of the {len(ranking.pairs):,} pairs apart"
    return f"rank {listed(apart, MOST_NAMES)}" if apart else "tell no two methods apart"
