"""Says where no method does better than always predicting one rank."""

import math
from collections.abc import Iterator

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.content.score_cells import floor_score, headline_metrics
from ordbench.reports.wording import listed, number


def below_the_floor(task: TaskAnalysis) -> Iterator[str]:
    """Write one finding for each shown metric in which the floor is at least as good as all."""
    question = task.question
    for metric in dict.fromkeys((*task.results.main_metrics, *headline_metrics(task.results))):
        sign = question.sign(metric)
        means = {m.name: task.summarise(m.headline, "test", metric).mean for m in task.contenders}
        scored = (name for name, mean in means.items() if not math.isnan(mean))
        best_first = sorted(scored, key=lambda name: -sign * means[name])
        floor = floor_score(task, "test", metric)
        if not best_first or not sign * round(means[best_first[0]] - floor, 12) <= 0:
            continue
        best = best_first[0]
        who = "No method is better" if len(means) > 1 else f"{best} is no better"
        whose = f"the best, {best}," if len(means) > 1 else "it"
        finding = (
            f"{who} than the constant floor in {question.name_of(metric)}: {whose} has "
            f"{number(means[best])}, and the floor {number(floor)}."
        )
        yield " ".join([finding, *_with_the_best_rule(task, metric, best_first)])


def _with_the_best_rule(task: TaskAnalysis, metric: str, best_first: list[str]) -> Iterator[str]:
    """Give the scores under the metric's own rule, of the first and the chosen method that can."""
    rule = task.best_rule(metric)
    runs = {name: task.diagnostics[name].derived.get(rule, ()) for name in best_first}
    scores = {name: task.summarise(each, "test", metric).mean for name, each in runs.items()}
    able = [name for name in best_first if not math.isnan(scores[name])]
    chosen = {method.name for method in task.chosen.values()}
    named = [name for name in able if name == able[0] or {name} == chosen]
    if changed := [name for name in named if task.diagnostics[name].rule != rule]:
        each = listed([f"{name} would have {number(scores[name])}" for name in changed])
        yield f"Decoded by the {rule} rule, which suits {task.question.name_of(metric)}, {each}."
