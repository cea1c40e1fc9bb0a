"""What the report found on each task, in plain sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import IDENTICAL, Comparison
from ordbench.reports.content.floor_findings import below_the_floor
from ordbench.reports.content.score_cells import with_bounds
from ordbench.reports.content.topic import Topic
from ordbench.reports.content.topics import fairness, grids, notes, power
from ordbench.reports.content.verdicts import decoder_caveat, named_pairs
from ordbench.reports.document import Bullets
from ordbench.reports.results import by_key
from ordbench.reports.wording import MOST_NAMES, estimate, listed, number, p_clause, signed

MOST_NAMED_COMPARISONS = 12
_COUNTED_AS = {
    "different": "different",
    "better": "better",
    "worse": "worse",
    "equivalent": "equivalent",
    "inconclusive": "too close to tell",
    IDENTICAL: "identical",
    "untested": "without a test",
}


def has_task_sections(analysis: Analysis) -> bool:
    """Decide whether each task gets a section. Not so if it would only repeat a table's column."""
    return analysis.ranking is None or not all(
        len(task.seeds) == len(task.folds) == 1 and not (task.data or task.grids)
        for task in analysis.tasks
    )


def opens_in_brief(analysis: Analysis) -> bool:
    """Decide whether the opening has one line per task, with the findings in each section."""
    comparisons = sum(len(task.comparisons) for task in analysis.tasks)
    return len(analysis.tasks) > 1 and comparisons > MOST_NAMED_COMPARISONS


def _findings(analysis: Analysis) -> Iterator[str | Bullets]:
    if not has_task_sections(analysis):
        yield "Within a task there is no test, as that needs two seeds."
    elif opens_in_brief(analysis):
        yield Bullets([_in_brief(task) for task in analysis.tasks], "By task")
    elif len(analysis.tasks) > 1:
        yield from (Bullets(list(in_full(task)), task.name) for task in analysis.tasks)
    else:
        yield Bullets(list(in_full(analysis.tasks[0])), "All methods" if analysis.has_focus else "")


def in_full(task: TaskAnalysis) -> Iterator[str]:
    """State all findings on a task."""
    question = task.question
    yield from _choice_of_validation(task)
    yield from _best_test_score(task)
    yield from below_the_floor(task)
    family = task.comparisons
    if question.pairs == "all":
        family = [c.swapped() if c.verdict == "worse" else c for c in family]
    by_finding = by_key((c.finding, c) for c in family)
    yield from _decided(by_finding["better"], "better than", task)
    yield from _decided(by_finding["worse"], "worse than", task)
    equivalent = f"equivalent, within ±{question.margin or 0:g}, to"
    yield from _decided(by_finding["equivalent"], equivalent, task)
    if undecided := by_finding["inconclusive"]:
        yield " ".join(power.advice(undecided, task))
    for reason, group in by_key((c.note, c) for c in by_finding["untested"]).items():
        if reason == IDENTICAL:
            pairs = listed([f"{c.a} and {c.b}" for c in group], MOST_NAMES)
            yield f"These give identical predictions, so there is nothing to test: {pairs}."
        else:
            yield f"No test of {named_pairs(group, task)}: {reason}."
    yield from fairness.sentences(task)
    yield from (grids.effects(grid, task) for grid in task.grids)
    yield from notes.lost_and_collapsed(task)


def _in_brief(task: TaskAnalysis) -> str:
    """Sum up a task in one line, for a report with too many comparisons to name."""
    sentences = [f"{task.name}:", *_best_test_score(task)]
    counts = Counter(IDENTICAL if c.note == IDENTICAL else c.finding for c in task.comparisons)
    subject = f"Against {task.question.baseline}"
    if task.question.pairs == "all":
        subject = "Pairs of methods"
        counts["different"] = counts.pop("better", 0) + counts.pop("worse", 0)
    if tally := [f"{counts[key]} {words}" for key, words in _COUNTED_AS.items() if counts[key]]:
        sentences.append(f"{subject}: {listed(tally)}.")
    if changing := sum(c.rests_on_decoder for c in task.comparisons):
        sentences.append(f"One decoder for all would change {changing} of these.")
    sentences += below_the_floor(task)
    return " ".join([*sentences, *fairness.sentences(task), *notes.lost_and_collapsed(task)])


def _choice_of_validation(task: TaskAnalysis) -> Iterator[str]:
    """Name the method that `export` saves, unless several folds each choose their own."""
    question = task.question
    if not (selected_by := task.results.selected_by) or question.decoder:
        return
    if task.is_folded or len(task.methods) < 2 or any(m.unfinished for m in task.methods):
        return
    best = task.best_on_validation(selected_by, task.folds[:1], question.scorers)
    if best is None:
        return
    on_val = {m.name: task.summarise(m.headline, "val", selected_by).mean for m in task.contenders}
    best_on_val = on_val.pop(best.name, math.nan)
    tied = [name for name, mean in on_val.items() if math.isclose(mean, best_on_val)]
    tie = f", in a tie with {listed(tied)}" if tied else ""
    if not math.isnan((score := task.mean_score(best, question.metric)).mean):
        yield (
            f"Validation chooses {best.name}, by its {question.name_of(selected_by)}{tie}. "
            f"Its mean test {question.name_of(question.metric)} is {with_bounds(score)}."
        )


def _best_test_score(task: TaskAnalysis) -> Iterator[str]:
    metric = task.question.metric
    sign = task.question.sign(metric)
    scores = {method.name: task.mean_score(method, metric) for method in task.methods}
    means = {name: score.mean for name, score in scores.items() if not math.isnan(score.mean)}
    metric = task.question.name_of(metric)
    if not means:
        yield f"No method has a mean test {metric}."
        return
    if len(means) == 1:
        (name,) = means
        yield f"{name} has a mean test {metric} of {with_bounds(scores[name])}."
        return
    best = number(sign * max(sign * mean for mean in means.values()))
    leaders = [name for name, mean in means.items() if number(mean) == best]
    what = "the highest" if sign > 0 else "the lowest"
    verb = "have" if len(leaders) > 1 else "has"
    sentence = f"{listed(leaders, MOST_NAMES)} {verb} {what} mean test {metric}, {best}"
    if (baseline := task.question.baseline) in means.keys() - leaders and task.comparisons:
        sentence += f"; {baseline} has {number(means[baseline])}"
    yield sentence + "."
    if task.factorial:
        yield "That setting was not chosen on validation, so its test score is too optimistic."


def _decided(pairs: Sequence[Comparison], relation: str, task: TaskAnalysis) -> Iterator[str]:
    """State the pairs that have one verdict, or only count them if they are too many."""
    by_other = by_key((c.b, c) for c in sorted(pairs, key=lambda c: -abs(c.difference.diff)))
    if len(by_other) > MOST_NAMES // 2:
        wins = [f"{name} in {n}" for name, n in Counter(c.a for c in pairs).most_common()]
        yield (
            f"In {len(pairs):,} of {count(len(task.comparisons), 'pair')}, one method is "
            f"{relation} the other: {listed(wins, MOST_NAMES)}."
        )
        return
    for other, group in by_other.items():
        if len(group) == 1:
            c = group[0]
            p = "" if c.verdict == "equivalent" else f", Holm {p_clause(c.p_holm)}"
            yield f"{c.a} is {relation} {other} ({estimate(c.difference)}{p}){decoder_caveat(c)}."
        else:
            names = [f"{c.a} ({signed(c.difference.diff)}{decoder_caveat(c)})" for c in group]
            yield f"{listed(names, MOST_NAMES)} are {relation} {other}."


TOPIC = Topic(findings=_findings)
