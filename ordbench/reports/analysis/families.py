"""Which pairs of a task's methods are compared, as reported and with one decoder for both."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from ordbench.reports.analysis.comparison import (
    IDENTICAL,
    Comparison,
    against,
    compare_pair,
    judged,
)
from ordbench.reports.analysis.diagnostics import Diagnostics, Outcomes
from ordbench.reports.analysis.fairness import differ_only_in_decoder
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


def compare(
    task: Task, question: Question, diagnostics: Mapping[str, Diagnostics]
) -> list[Comparison]:
    """Make the comparisons that `report.pairs` asks for."""
    return _family(task, question, diagnostics, _pairs(task, question))


def compare_with_focus(
    task: Task, question: Question, diagnostics: Mapping[str, Diagnostics], selected_by: str
) -> tuple[list[Comparison], Focus | None]:
    """Make those comparisons, and those of `report.focus`."""
    family = compare(task, question, diagnostics)
    focus = question.focus
    rivals = [method for method in task.contenders if method.name != focus]
    if focus is None or focus not in diagnostics or not rivals:
        return family, None
    pairs = [(focus, rival.name) for rival in rivals]
    winners = {fold: _best(rivals, fold, question, selected_by) for fold in task.folds}
    best, *others = dict.fromkeys(winners.values())
    if None in winners.values():
        best = None
    elif others:
        best = BEST_RIVAL
        diagnostics = {**diagnostics, best: _by_fold(winners, diagnostics)}
        pairs.append((focus, best))
    of_focus = _family(task, question, diagnostics, pairs)
    # A pair has one verdict in a report. If the first family has all these pairs, it decides.
    if question.pairs == "all" or (question.pairs == "baseline" and question.baseline == focus):
        known = {c.a: c.turned() for c in against(focus, family)}
        of_focus = [known.get(c.b, c) for c in of_focus]
    else:
        family = [next((f for f in of_focus if (f.a, f.b) == (c.a, c.b)), c) for c in family]
    chosen = next((c for c in of_focus if c.b == best), None)
    return family, Focus(of_focus[: len(rivals)], chosen)


def _pairs(task: Task, question: Question) -> list[Pair]:
    names = [method.name for method in task.methods]
    if question.pairs == "all":
        return list(itertools.combinations(sorted(names), 2))
    pairs = itertools.permutations(names, 2) if question.pairs == "baseline" else ()
    return [(a, b) for a, b in pairs if b == question.baseline]


def _family(
    task: Task, question: Question, diagnostics: Mapping[str, Diagnostics], pairs: Sequence[Pair]
) -> list[Comparison]:
    """Judge the pairs twice, each time as one Holm family."""
    reported, shared = [], []
    for pair in pairs:
        a, b = (diagnostics[name] for name in pair)
        reported.append(compare_pair(task, question, pair, a.reported, b.reported))
        shared.append(compare_pair(task, question, pair, a.shared, b.shared))
    methods = {method.name: method for method in task.methods}
    floors = {method.name for method in task.methods if method.is_floor}
    metric = question.scorers.get(question.metric)
    may_differ = task.shared_rule == OWN and metric is not None and not metric.needs_probabilities
    family = []
    for c, again in zip(judged(reported, question), judged(shared, question), strict=True):
        a, b = diagnostics[c.a], diagnostics[c.b]
        differ = bool(a.rule and b.rule) and (a.rule != b.rule or " or " in a.rule)
        if a.is_decodable and b.is_decodable:
            c = replace(c, shared=again)
        if may_differ and differ and not floors & {c.a, c.b}:
            alike = c.b in methods and differ_only_in_decoder(methods[c.a], methods[c.b])
            c = replace(
                c, is_confounded=True, only_decoder_differs=alike or again.note == IDENTICAL
            )
        family.append(c)
    return family


def _best(rivals: Sequence[Method], fold: Label, question: Question, metric: str) -> str | None:
    """Choose within one fold, since its test images validate in the others."""
    keys = {}
    for rival in rivals:
        values = [v for run in rival.finished(fold) if (v := run.val.get(metric)) is not None]
        if values:  # As in `export`, more finished runs count first.
            keys[rival.name] = (len(values), question.sign(metric) * fmean(values))
    return max(keys, key=keys.__getitem__, default=None)


def _by_fold(
    winners: Mapping[Label, str | None], diagnostics: Mapping[str, Diagnostics]
) -> Diagnostics:
    """Join the runs of each fold's winner, as if they were one method's."""
    parts = {fold: diagnostics[str(name)] for fold, name in winners.items()}

    def joined(sides: Mapping[Label, Outcomes]) -> Outcomes:
        return Outcomes(
            {k: v for fold, side in sides.items() for k, v in side.scores.items() if k[0] == fold},
            {k: v for fold, side in sides.items() for k, v in side.inputs.items() if k[0] == fold},
            all(side.is_complete for side in sides.values()),
        )

    return Diagnostics(
        joined({fold: part.reported for fold, part in parts.items()}),
        joined({fold: part.shared for fold, part in parts.items()}),
        " or ".join(dict.fromkeys(part.rule for part in parts.values())),
        all(part.is_decodable for part in parts.values()),
        derived={},
    )
