"""Which gaps the tests would detect, and whether more seeds would settle an open comparison."""

import math
from collections.abc import Iterator, Sequence

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.analysis.comparison import GROUPS, PAIRED_T, Comparison
from ordbench.reports.content.topic import Topic
from ordbench.reports.content.verdicts import named_pairs, row_name
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.power import MOST_SEEDS, detectable_gap, detectable_limit, seeds_needed
from ordbench.reports.tables import Table
from ordbench.reports.wording import MOST_NAMES, estimate, listed, number

MOST_GROWTH = 20
"""More seeds are advised only up to this many times the present number."""


def advice(pairs: Sequence[Comparison], task: TaskAnalysis) -> Iterator[str]:
    """Say that some comparisons are inconclusive, and what might settle them."""

    def named(some: Sequence[Comparison]) -> str:
        return named_pairs(some, task, with_baseline=False)

    seen = f" ({estimate(pairs[0].difference)})" if len(pairs) == 1 else ""
    names = named_pairs(pairs, task)
    yield f"Too close to tell yet, which is not the same as equal: {names}{seen}."
    gaps = [detectable_gap(c.difference) for c in pairs]
    span = " to ".join(dict.fromkeys([number(min(gaps)), number(max(gaps))]))
    yield f"The test reliably detects a true gap of {span}."
    if lost_to_holm := [c for c in pairs if c.difference.p < LEVEL]:
        yield (
            f"For {named(lost_to_holm)} the interval leaves out zero, but p does not survive "
            "Holm's correction."
        )
    if task.is_folded:
        return
    rest = [c for c in pairs if c not in lost_to_holm and c.test != GROUPS]
    single = [c for c in pairs if c not in lost_to_holm and c.test == GROUPS]
    if sizes := [(c, growth) for c in single if (growth := _growth(c)) <= MOST_GROWTH]:
        each = listed([f"about {n} times as many for {named([c])}" for c, n in sizes], MOST_NAMES)
        yield f"If the observed gaps are real, more test groups could settle them: {each}."
    needed = [(c, seeds_needed(c.difference, abs(c.difference.diff))) for c in rest]
    if reachable := [(c, seeds) for c, seeds in needed if c.pairs < seeds <= MOST_GROWTH * c.pairs]:
        each = listed([f"about {seeds} for {named([c])}" for c, seeds in reachable], MOST_NAMES)
        yield f"If the observed gaps are real, more seeds could settle them: {each}."
    if limited := [c for c in rest if _needs_more_images(c, abs(c.difference.diff))]:
        which = f" for {named(limited)}" if len(limited) < len(pairs) else ""
        yield (
            f"No number of seeds would reliably show a gap as small as the one observed{which}: "
            "only more test images would."
        )


def _growth(comparison: Comparison) -> float:
    """Say how many times as many test groups would detect the observed gap of two fitted models."""
    d = comparison.difference
    return math.ceil((detectable_gap(d) / d.diff) ** 2) if d.diff else math.inf


def _table(task: TaskAnalysis) -> Iterator[Table]:
    if not (tested := [c for c in task.comparisons if c.difference.tested and c.test != GROUPS]):
        return
    note = "Such a gap is detected four times in five, at p < 0.05 before Holm's correction."
    columns = {"method": [row_name(c, task) for c in tested]}
    now = [number(detectable_gap(c.difference)) for c in tested]
    if task.is_folded:
        columns["with these folds"] = now
    else:
        columns["now"] = now
        for n in (2 * len(task.seeds), 4 * len(task.seeds)):
            columns[f"{n} seeds"] = [number(detectable_gap(c.difference, n)) for c in tested]
        if tested[0].test != PAIRED_T:
            columns["unlimited seeds"] = [_limit(c) for c in tested]
        columns["seeds for the observed gap"] = [_seeds(c, abs(c.difference.diff)) for c in tested]
        if margin := task.question.margin:
            columns[f"seeds for {margin:g}"] = [_seeds(c, margin) for c in tested]
        note += " The values are rough, as their variances come from these few runs."
    title = f"The gap in {task.question.name_of(task.question.metric)} that would be detected"
    rows = list(zip(*columns.values(), strict=True))
    yield Table(title, list(columns), rows, note=note, name="power")


def _limit(comparison: Comparison) -> str:
    limit = detectable_limit(comparison.difference)
    return "not known" if math.isnan(limit) else number(limit)


def _seeds(comparison: Comparison, gap: float) -> str:
    seeds = seeds_needed(comparison.difference, gap)
    if seeds < math.inf:
        return str(seeds)
    return "needs more images" if _needs_more_images(comparison, gap) else f"over {MOST_SEEDS:,}"


def _needs_more_images(comparison: Comparison, gap: float) -> bool:
    return detectable_gap(comparison.difference, math.inf) > gap


TOPIC = Topic(title="What more seeds would detect", details=_table)
