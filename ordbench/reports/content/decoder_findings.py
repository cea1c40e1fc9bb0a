"""Says which rules decoded the ranks, and which verdicts survive one rule for all."""

from collections.abc import Iterator, Sequence

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import Comparison
from ordbench.reports.content.fairness_text import USE_AUTO, by_value
from ordbench.reports.content.verdicts import RELATIONS
from ordbench.reports.results import by_key
from ordbench.reports.wording import estimate, listed
from ordbench.scoring.decoders import OWN

MOST_VERDICTS, MOST_ESTIMATES = 12, 4
Placed = tuple[Comparison, str]
"""A comparison, and the words that say where it was made."""


def confounding(analysis: Analysis) -> Iterator[str]:
    """Say that the decoders differ, if they do, and what one rule for all does to the verdicts."""
    placed = [(p.mean, " over the data sets") for p in analysis.every_pooled]
    for task in analysis.tasks:
        where = f" on {task.name}" if len(analysis.tasks) > 1 else ""
        placed += [(c, where) for c in task.every_comparison]
    if not (confounded := [(c, where) for c, where in placed if c.is_confounded]):
        return
    rules = listed(list(dict.fromkeys(t.best_rule(t.question.metric) for t in analysis.tasks)))
    yield (
        f"The methods use different decoders ({_methods_by_rule(analysis.tasks)}), and that alone "
        f"can make a head look better. So the comparisons were repeated with the {rules} rule for "
        "all."
    )
    by_fate = by_key((_fate(c), (c, where)) for c, where in confounded)
    for fate, opening in (
        ("survives", "These verdicts survive"),
        ("falls", "These verdicts do not survive"),
        ("appears", "These verdicts appear only with one decoder"),
        ("unchecked", f"These verdicts cannot be checked, {_why_unchecked(analysis)}"),
    ):
        if by_fate[fate]:
            yield f"{opening}: {_verdicts(by_fate[fate])}."
    if by_fate["same model"]:
        pairs = [f"{c.a} and {c.b}{where}" for c, where in by_fate["same model"]]
        yield (
            f"The gap is the decoder's between {listed(pairs, MOST_VERDICTS)}, and says nothing "
            "about their heads."
        )
    if len(by_fate["open"]) == len(confounded):
        yield "These comparisons are inconclusive either way."
    if analysis.results.selected_by:
        yield f"Each head's own rule still chose its epochs and settings. {USE_AUTO}"


def _why_unchecked(analysis: Analysis) -> str:
    question = analysis.results.question
    if question.scorers[question.metric].can_run:
        return "for lack of probabilities"
    return f"as only --trust-code runs the code of {question.metric}"


def _fate(c: Comparison) -> str:
    """Say what becomes of a confounded verdict when both methods get one decoder."""
    if c.only_decoder_differs and c.rests_on_decoder:
        return "same model"
    if c.verdict == "inconclusive":
        return "appears" if c.rests_on_decoder else "open"
    if c.shared is None:
        return "unchecked"
    return "falls" if c.rests_on_decoder else "survives"


def _verdicts(placed: Sequence[Placed]) -> str:
    """State each verdict once. A few also get their estimates with one decoder."""
    claims = by_key((_claim(c), (c, where)) for c, where in placed)
    texts = []
    for claim, found in claims.items():
        (c, where), *others = found
        if others or len(claims) > MOST_ESTIMATES or c.shared is None:
            texts.append(f"{claim} {listed([where.strip() for _, where in found], 4)}".strip())
        else:
            becomes = f"now {c.shared.verdict}: " if _fate(c) == "falls" else ""
            texts.append(f"{claim}{where} ({becomes}{estimate(c.shared.difference)})")
    rest = [f"and {len(texts) - MOST_VERDICTS} more"] if texts[MOST_VERDICTS:] else []
    return "; ".join([*texts[:MOST_VERDICTS], *rest])


def _claim(c: Comparison) -> str:
    stated = c.shared if c.shared and c.verdict == "inconclusive" else c
    return f"{c.a} is {RELATIONS[stated.verdict]} {c.b}"


def _methods_by_rule(tasks: Sequence[TaskAnalysis]) -> str:
    used = dict.fromkeys((t.diagnostics[m.name].rule, m.name) for t in tasks for m in t.contenders)
    return by_value(by_key((rule, name) for rule, name in used if rule))


def redecoding(analysis: Analysis) -> Iterator[str]:
    if rule := analysis.results.question.decoder:
        yield (
            f"The saved outputs were decoded again by the {rule} rule, but the epochs and settings "
            "were chosen by another rule, and may suit this one badly. To choose by it too, set "
            "select.decoder and run the sweep again."
        )


def decoded_by(tasks: Sequence[TaskAnalysis]) -> str:
    """State the rule behind the ranks in a table."""
    shared = {task.shared_rule for task in tasks} - {OWN}
    rules = {m.name: t.diagnostics[m.name].rule for t in tasks for m in t.contenders}
    known = {rule for rule in rules.values() if rule}
    if shared:
        rule = shared.pop()
        text = f"Every head's ranks are decoded by the {rule} rule"
        if kept := [name for name, used in rules.items() if used not in ("", rule)]:
            text += f", except that heads without probabilities keep their own ({listed(kept)})"
        return f"{text}."
    if len(known) > 1:
        return f"Ranks are decoded by different rules: {_methods_by_rule(tasks)}."
    return f"Ranks are decoded by the {known.pop()} rule." if known else ""


def common_rule(analysis: Analysis) -> Iterator[str]:
    """Name the rule of a report that is not confounded, or say that it is unknown."""
    question = analysis.results.question
    metric = question.scorers.get(question.metric)
    comparisons = [c for task in analysis.tasks for c in task.every_comparison]
    if metric is None or metric.needs_probabilities or any(c.is_confounded for c in comparisons):
        return
    if analysis.results.selected_by is None and any(c.shared is None for c in comparisons):
        yield (
            "Without each method's probabilities, the report cannot tell whether a gap comes from "
            "the rule that turns them into ranks."
        )
    elif text := decoded_by(analysis.tasks):
        yield text
