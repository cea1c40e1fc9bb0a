"""What a report found on each task, and what went wrong, in plain sentences."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from ordbench.errors import count
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import PAIRED_T, Comparison
from ordbench.reports.analysis.grids import Grid
from ordbench.reports.content import decoder_findings, fairness_text, tuning_notes
from ordbench.reports.content.decoder_findings import qualified
from ordbench.reports.content.significance_tables import needs_more_images
from ordbench.reports.results import Method, Run, Task, by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.power import detectable_gap, seeds_needed
from ordbench.reports.wording import estimate, listed, number, p_clause, signed, spelt_out

MOST_NAMES = 8


def unfinished(analysis: Analysis) -> Iterator[str]:
    """Say which runs are still to be done, if any are."""
    methods = [method for task in analysis.tasks for method in task.methods]
    if not (left := sum(method.unfinished for method in methods)):
        return
    planned = sum(len(method.runs) + method.waiting for method in methods)
    yield (
        f"Unfinished: {left:,} of {count(planned, 'run')} {'has' if left == 1 else 'have'} "
        "no result, so what follows may change."
    )
    for task in analysis.tasks:
        if lacking := [f"{m.unfinished:,} of {m.name}" for m in task.methods if m.unfinished]:
            yield f"{task.name} lacks {listed(lacking)}."


def scope(analysis: Analysis) -> Iterator[str]:
    """Say what the verdicts rest on."""
    question = analysis.results.question
    direction = "higher" if question.higher_is_better else "lower"
    metric = spelt_out(question.metric, question)
    yield f"Methods are judged by test {metric}; {direction} is better."
    yield from decoder_findings.scope(analysis)
    if PAIRED_T in analysis.tests_used:
        yield (
            "Without predictions only the seeds' spread is known, so the verdicts hold for this "
            "test set only. Other test images may give others."
        )


def of_task(task: TaskAnalysis, selected_by: str | None) -> Iterator[str]:
    question, family = task.question, task.comparisons
    if selected_by and not question.decoder:
        yield from _chosen(task, selected_by, question.metric)
    yield from _leader(task)
    if question.pairs == "all":
        family = [c.turned() if c.verdict == "worse" else c for c in family]
    by_verdict = by_key((c.verdict if c.difference.tested else "untested", c) for c in family)
    yield from _statements(by_verdict["better"], "better than", task)
    yield from _statements(by_verdict["worse"], "worse than", task)
    equivalent = f"equivalent, within ±{question.margin or 0:g}, to"
    yield from _statements(by_verdict["equivalent"], equivalent, task)
    yield from _undecided(by_verdict["inconclusive"], task)
    for reason, group in by_key((c.note, c) for c in by_verdict["untested"]).items():
        yield f"No test of {_named(group, task)}: {reason}."
    yield from fairness_text.summary(task.differences)
    for grid in task.grids:
        yield _effects(grid, task)
    yield from _failures(task)


def _failures(task: TaskAnalysis) -> Iterator[str]:
    if task.incomplete:
        yield (
            f"Some final runs of {listed(task.incomplete, MOST_NAMES)} have no score; see the "
            "notes. Such a method gets no mean, and no verdict in its favour."
        )
    if collapsed := [m.name for m in task.contenders if any(run.collapsed for run in m.headline)]:
        yield (
            f"Some final runs of {listed(collapsed, MOST_NAMES)} collapsed to one rank. They "
            "count like the others, but no test covers rare collapses."
        )


def in_brief(task: TaskAnalysis) -> str:
    """Sum up a task in one line, for a report with too many comparisons to name."""
    question, family = task.question, task.comparisons
    verdicts = Counter(c.verdict if c.difference.tested else "untested" for c in family)
    if question.pairs == "all":
        verdicts["different"] = verdicts.pop("better", 0) + verdicts.pop("worse", 0)
    words = {verdict: verdict for verdict in ("different", "better", "worse", "equivalent")}
    words |= {"inconclusive": "too close to tell", "untested": "without a test"}
    counts = listed([f"{verdicts[key]} {word}" for key, word in words.items() if verdicts[key]])
    scope = "Pairs of methods" if question.pairs == "all" else f"Against {question.baseline}"
    tally = [f"{scope}: {counts}."] if family else []
    if resting := sum(c.rests_on_decoder for c in family):
        tally.append(f"One decoder for all would change {resting} of these.")
    unequal = fairness_text.summary(task.differences)
    return " ".join([f"{task.name}:", *_leader(task), *tally, *unequal, *_failures(task)])


def notes(task: TaskAnalysis) -> Iterator[str]:
    """List what a careful reader of the task's tables has to know."""
    for method in task.methods:
        if method.is_tuned and not method.headline:
            yield f"{method.name}: no setting is chosen, as runs are unfinished or have no score."
        elif method.is_tuned and not method.reseeded:
            yield (
                f"{method.name}: the setting that won on validation was not trained again, so its "
                "scores come from the runs that won and may be too optimistic."
            )
        troubles = ((_trouble(run, method, task.question.metric), run) for run in method.runs)
        for trouble, runs in by_key((text, run) for text, run in troubles if text).items():
            affected = f"{len(runs)} of {count(len(method.runs), 'run')}"
            yield f"{method.name}: {affected} {trouble}{_which(runs, method, task)}."
        yield from tuning_notes.notes(task, method)
    tested = [c for c in task.comparisons if c.difference.tested and c.test != PAIRED_T]
    for note, group in by_key((c.note, c) for c in tested if c.note).items():
        yield f"{_named(group, task)}: {note}."
    if tested and not task.is_folded and not task.question.scorers[task.question.metric].smooth:
        yield (
            f"{task.question.name_of(task.question.metric)} may be biased on small test sets, and "
            "not equally for every method, so its intervals are widened "
            "by a bootstrap's estimate of the bias."
        )


def _chosen(task: TaskAnalysis, selected_by: str, metric: str) -> Iterator[str]:
    """Name the method that `export` saves, unless several folds each choose their own."""
    if task.is_folded or len(task.methods) < 2 or any(m.unfinished for m in task.methods):
        return
    best = task.best_on_validation(selected_by, task.folds[0], task.question.scorers)
    if best is None:
        return
    on_val = {m.name: task.summarise(m.headline, "val", selected_by).mean for m in task.contenders}
    best_on_val = on_val.pop(best.name, math.nan)
    tied = [name for name, mean in on_val.items() if math.isclose(mean, best_on_val)]
    tie = f", in a tie with {listed(tied)}" if tied else ""
    if not math.isnan(mean := task.summarise(best.headline, "test", metric).mean):
        yield (
            f"Validation chooses {best.name}, by its {task.question.name_of(selected_by)}{tie}. "
            f"Its mean test {task.question.name_of(metric)} is {number(mean)}."
        )


def _leader(task: TaskAnalysis) -> Iterator[str]:
    metric = task.question.metric
    sign = task.question.sign(metric)
    means = {m.name: task.summarise(m.headline, "test", metric).mean for m in task.methods}
    means = {name: mean for name, mean in means.items() if not math.isnan(mean)}
    metric = task.question.name_of(metric)
    if not means:
        yield f"No method has a mean test {metric}."
        return
    if len(means) == 1:
        yield from (f"{name} has a mean test {metric} of {number(m)}." for name, m in means.items())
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


def _statements(pairs: Sequence[Comparison], relation: str, task: TaskAnalysis) -> Iterator[str]:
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
            yield f"{c.a} is {relation} {other} ({estimate(c.difference)}{p}){qualified(c)}."
        else:
            names = [f"{c.a} ({signed(c.difference.diff)}{qualified(c)})" for c in group]
            yield f"{listed(names, MOST_NAMES)} are {relation} {other}."


def _undecided(pairs: Sequence[Comparison], task: TaskAnalysis) -> Iterator[str]:
    if not pairs:
        return
    gaps = dict.fromkeys(number(f(detectable_gap(c.difference) for c in pairs)) for f in (min, max))
    seen = f" ({estimate(pairs[0].difference)})" if len(pairs) == 1 else ""
    sentences = [
        f"Too close to tell yet, which is not the same as equal: {_named(pairs, task)}{seen}.",
        f"The test reliably detects a true gap of {' to '.join(gaps)}.",
    ]
    if narrowly := [c for c in pairs if c.difference.p < LEVEL]:
        sentences.append(
            f"For {_named(narrowly, task, short=True)} the interval leaves out zero, but p does "
            "not survive Holm's correction."
        )
    rest = [c for c in pairs if c not in narrowly and not task.is_folded]
    needed = [(c, seeds_needed(c.difference, abs(c.difference.diff))) for c in rest]
    if reachable := [(c, int(seeds)) for c, seeds in needed if c.pairs < seeds <= 20 * c.pairs]:
        each = [f"about {n} for {_named([c], task, short=True)}" for c, n in reachable]
        sentences.append(
            "If the observed gaps are real, more seeds could settle them: "
            f"{listed(each, MOST_NAMES)}."
        )
    if limited := [c for c in rest if needs_more_images(c, abs(c.difference.diff))]:
        which = f" for {_named(limited, task, short=True)}" if len(limited) < len(pairs) else ""
        sentences.append(
            f"No number of seeds would reliably show a gap as small as the one observed{which}: "
            "only more test images would."
        )
    yield " ".join(sentences)


def _effects(grid: Grid, task: TaskAnalysis) -> str:
    subject = f"the grid of {listed(grid.methods, 4)}" if any(grid.methods) else "the grid"
    if grid.cells is None:
        return f"There is no ANOVA of {subject}: {grid.empty}."
    if math.isnan(grid.cells.variance):
        return f"The ANOVA of {subject} tests nothing, since no cell has runs that differ."
    # The plain F errs with unequal spreads and HC3 with equal ones, so a finding needs both.
    clear = [t.name for t in grid.terms if t.p < LEVEL and not t.p_hc3 >= LEVEL]
    effects = f"an effect of {listed(clear, MOST_NAMES)}" if clear else "no clear effect"
    metric = task.question.name_of(task.question.metric)
    text = f"In {subject}, ANOVA finds {effects} on {metric}, for this test set only."
    if grid.lost:
        text += f" It counts {count(grid.lost, 'run')} without a score as the grid's worst."
    return text


def _named(pairs: Sequence[Comparison], task: TaskAnalysis, short: bool = False) -> str:
    if task.question.pairs == "baseline":
        names = listed([c.a for c in pairs], MOST_NAMES)
        return names if short else f"{names} against {pairs[0].b}"
    if len(pairs) > MOST_NAMES // 2:
        part = "all" if len(pairs) == len(task.comparisons) else f"{len(pairs):,} of the"
        return f"{part} {len(task.comparisons):,} pairs"
    return listed([f"{c.a} against {c.b}" for c in pairs])


def _trouble(run: Run, method: Method, metric: str) -> str:
    """Say what went wrong in a run. Pruning, and the floor's single rank, are as intended."""
    if run.state not in ("done", "pruned"):
        return f"{run.state} ({run.reason})" if run.reason else run.state
    if run.state == "done" and run.reason:
        return f"without test scores ({run.reason})"
    if run.collapsed and not method.is_floor:
        return "predicted one rank for every test image"
    return f"without a test {metric}" if run.headline and run.test.get(metric) is None else ""


def _which(runs: Sequence[Run], method: Method, task: Task) -> str:
    if len(runs) == len(method.runs) or method.is_tuned:
        return ""
    names = [f"fold {r.fold} seed {r.seed}" if task.is_folded else f"seed {r.seed}" for r in runs]
    return f": {listed(names, MOST_NAMES)}"
