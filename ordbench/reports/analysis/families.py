"""Chooses the pairs of a task's methods to compare, as reported and with one decoder for both."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ordbench.reports.analysis.comparison import (
    IDENTICAL,
    Comparison,
    against,
    compare_pair,
    with_verdicts,
)
from ordbench.reports.analysis.fairness import differ_only_in_decoder
from ordbench.reports.analysis.outcomes import Side
from ordbench.reports.results import Label, Method, Question, Task
from ordbench.scoring.decoders import OWN

BEST_RIVAL = "each fold's best rival"
Pair = tuple[str, str]


@dataclass(frozen=True)
class Focus:
    """The author's method minus each of its rivals."""

    rivals: Sequence[Comparison]
    best: Comparison | None
    """The comparison with the rival that validation chooses. None without validation scores."""


def compare_methods(
    task: Task, question: Question, sides: Mapping[str, Side], selected_by: str
) -> tuple[list[Comparison], Focus | None]:
    """Make the comparisons that `report.pairs` asks for, and those of `report.focus`."""
    family = _family(task, question, sides, _pairs(task, question))
    focus = question.focus
    rivals = [method for method in task.contenders if method.name != focus]
    if focus is None or focus not in sides or not rivals:
        return family, None
    pairs = [(focus, rival.name) for rival in rivals]
    winners = {
        fold: name
        for fold in task.folds
        if (name := _best_in_fold(rivals, fold, question, selected_by)) is not None
    }
    if len(winners) < len(task.folds):
        best = None
    elif len(set(winners.values())) == 1:
        best = winners[task.folds[0]]
    else:
        best = BEST_RIVAL
        sides = {**sides, best: _joined({fold: sides[name] for fold, name in winners.items()})}
        pairs.append((focus, best))
    of_focus = _family(task, question, sides, pairs)
    # A pair has one verdict in a report. If the first family has all these pairs, it decides.
    if question.pairs == "all" or (question.pairs == "baseline" and question.baseline == focus):
        by_rival = {c.a: c.swapped() for c in against(focus, family)}
        of_focus = [by_rival.get(c.b, c) for c in of_focus]
    else:
        by_pair = {(c.a, c.b): c for c in of_focus}
        family = [by_pair.get((c.a, c.b), c) for c in family]
    chosen = next((c for c in of_focus if c.b == best), None)
    return family, Focus(of_focus[: len(rivals)], chosen)


def _pairs(task: Task, question: Question) -> list[Pair]:
    names = [method.name for method in task.methods]
    if question.pairs == "all":
        return list(itertools.combinations(sorted(names), 2))
    pairs = itertools.permutations(names, 2) if question.pairs == "baseline" else ()
    return [(a, b) for a, b in pairs if b == question.baseline]


def _family(
    task: Task, question: Question, sides: Mapping[str, Side], pairs: Sequence[Pair]
) -> list[Comparison]:
    """Test the pairs as reported and with a shared decoder, each time as one Holm family."""

    def tested(shared: bool) -> list[Comparison]:
        each = [compare_pair(task, question, {a: sides[a], b: sides[b]}, shared) for a, b in pairs]
        return with_verdicts(each, question)

    methods = {method.name: method for method in task.methods}
    floors = {method.name for method in task.methods if method.is_floor}
    metric = question.scorers.get(question.metric)
    may_differ = task.shared_rule == OWN and metric is not None and not metric.needs_probabilities
    family = []
    for c, again in zip(tested(shared=False), tested(shared=True), strict=True):
        a, b = sides[c.a], sides[c.b]
        rules_differ = bool(a.rule and b.rule) and (a.rule != b.rule or " or " in a.rule)
        if a.is_decodable and b.is_decodable:
            c = replace(c, shared=again)
        if may_differ and rules_differ and not floors & {c.a, c.b}:
            is_one_model = again.note == IDENTICAL or (
                c.b in methods and differ_only_in_decoder(methods[c.a], methods[c.b])
            )
            c = replace(c, is_confounded=True, only_decoder_differs=is_one_model)
        family.append(c)
    return family


def _best_in_fold(
    rivals: Sequence[Method], fold: Label, question: Question, metric: str
) -> str | None:
    """Name the best rival on one fold's validation, as its test images validate in the others."""
    keys = {}
    for rival in rivals:
        values = [v for run in rival.finished(fold) if (v := run.val.get(metric)) is not None]
        if values:  # As in `export`, more finished runs count first.
            keys[rival.name] = (len(values), question.sign(metric) * fmean(values))
    return max(keys, key=keys.__getitem__, default=None)


def _joined(winners: Mapping[Label, Side]) -> Side:
    """Join the runs of each fold's winner, as if they were one method's."""
    reported, shared = {}, {}
    for fold, side in winners.items():
        reported.update({key: run for key, run in side.reported.items() if key[0] == fold})
        shared.update({key: run for key, run in side.shared.items() if key[0] == fold})
    return Side(
        reported,
        shared,
        rule=" or ".join(dict.fromkeys(side.rule for side in winners.values())),
        is_complete=all(side.is_complete for side in winners.values()),
        is_decodable=all(side.is_decodable for side in winners.values()),
    )
