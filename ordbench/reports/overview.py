"""A report's findings and its one row per task and method, for MLflow to show."""

import math
from typing import Self

from pydantic import BaseModel

from ordbench.files import Record
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import against
from ordbench.reports.content.layout import finding_sentences
from ordbench.reports.content.verdicts import decoder_caveat
from ordbench.reports.results import Method

FILE = "overview.json"


class MethodRow(BaseModel, frozen=True):
    """A method's mean test score on one task, and its comparison with the baseline."""

    task: str
    method: str
    numbers: dict[str, float] = {}
    """Those of mean, sd, n, diff, lo, hi and p_holm that are defined."""
    verdict: str = ""
    trials: tuple[str, ...] = ()
    """The ids of its headline runs."""

    @classmethod
    def of(cls, task: TaskAnalysis, method: Method) -> Self:
        question = task.question
        summary = task.summarise(method.headline, "test", question.metric)
        numbers = {"mean": summary.mean, "sd": summary.sd, "n": summary.n}
        verdict = "baseline" if method.name == question.baseline else ""
        for c in against(question.baseline, task.comparisons):
            if c.a == method.name:
                d = c.difference
                numbers |= {"diff": d.diff, "lo": d.lo, "hi": d.hi, "p_holm": c.p_holm}
                verdict = c.shown_verdict + decoder_caveat(c)
        return cls(
            task=task.name,
            method=method.name,
            numbers={name: value for name, value in numbers.items() if math.isfinite(value)},
            verdict=verdict,
            trials=tuple(run.trial for run in method.headline),
        )


class Overview(Record):
    metric: str
    baseline: str
    findings: tuple[str, ...] = ()
    rows: tuple[MethodRow, ...] = ()

    @classmethod
    def of(cls, analysis: Analysis) -> Self:
        question = analysis.results.question
        return cls(
            metric=question.metric,
            baseline=question.baseline,
            findings=tuple(finding_sentences(analysis)),
            rows=tuple(MethodRow.of(t, method) for t in analysis.tasks for method in t.methods),
        )
