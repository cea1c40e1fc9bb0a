"""The findings for an author: their method against each rival, and against the best of them."""

from collections.abc import Iterator, Sequence

from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.analysis.comparison import IDENTICAL, Comparison
from ordbench.reports.analysis.families import BEST_RIVAL
from ordbench.reports.content.topic import Topic
from ordbench.reports.content.verdicts import ALL_RELATIONS, caveat_if_decided
from ordbench.reports.document import Bullets
from ordbench.reports.results import by_key
from ordbench.reports.wording import MOST_NAMES, estimate, listed, p_clause, signed


def _findings(analysis: Analysis) -> Iterator[Bullets]:
    sentences = []
    if means := [pooled.mean for pooled in analysis.pooled_focus]:
        sentences.append(f"On average over the data sets, {_against_each(means)}")
    for task in analysis.tasks:
        if task.focus:
            both = [_against_each(task.focus.rivals), _against_best(task.focus.best)]
            sentences += [f"On {task.name}, {' '.join(both)}"] if len(analysis.tasks) > 1 else both
    yield Bullets(sentences, f"{analysis.results.question.focus} against its rivals")


def _against_each(rivals: Sequence[Comparison]) -> str:
    names = by_key(
        ("identical", c.b)
        if c.note == IDENTICAL
        else (c.finding, f"{c.b} ({signed(c.difference.diff)}{caveat_if_decided(c)})")
        for c in rivals
    )
    first, *others = (
        f"{words} {listed(names[finding], MOST_NAMES)}"
        for finding, words in ALL_RELATIONS.items()
        if names[finding]
    )
    return f"{rivals[0].a} is {first}." + "".join(f" It is {other}." for other in others)


def _against_best(c: Comparison | None) -> str:
    if c is None:
        return "No rival is named the best, as that takes validation scores."
    rival = f"{c.b}, its best rival on validation,"
    if c.b == BEST_RIVAL:
        rival = "the rival that is best on validation in each fold,"
    if c.note == IDENTICAL:
        return f"Against {rival} its predictions are identical."
    verdict = "too close to tell" if c.finding == "inconclusive" else c.finding
    p = f", Holm {p_clause(c.p_holm)}" if c.difference.tested else f"; {c.note}"
    return f"Against {rival} it is {verdict} ({estimate(c.difference)}{p}){caveat_if_decided(c)}."


TOPIC = Topic(findings=_findings)
