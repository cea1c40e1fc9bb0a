"""The report as plain text in tables and sentences, ready for any renderer to escape."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ordbench.errors import count
from ordbench.reports.comparison import LEVEL, Comparison
from ordbench.reports.metrics import METRICS
from ordbench.reports.results import Method, Results, Run, Task, summarise
from ordbench.settings import describe_setting

HEADLINE_METRICS = ("qwk", "mae", "accuracy")
UNDEFINED = "n/a"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """Aligned left; the others hold numbers."""


@dataclass(frozen=True)
class Section:
    task: str
    data: Sequence[str]
    tables: Sequence[Table]
    notes: Sequence[str]
    details: Sequence[Table]
    """Too much for a terminal."""


def task_section(results: Results, task: Task, comparisons: Sequence[Comparison]) -> Section:
    first = list(dict.fromkeys((results.metric, *HEADLINE_METRICS)))
    tables = [_scores(results, task, first)]
    if comparisons:
        tables.append(_differences(results, comparisons))
    details = [_other_scores(task, [name for name in METRICS if name not in first])]
    if any(method.settings > 1 for method in task.methods):
        details.insert(0, _grid(results, task))
    notes = [note for method in task.methods for note in _notes(method)]
    notes += [f"{c.a} against {c.b}: {c.note}." for c in comparisons if c.note]
    return Section(task.name, task.data, tables, notes, details)


def method_paragraphs(results: Results) -> list[str]:
    description = METRICS[results.metric].description
    meaning = description[0].lower() + description[1:]
    versions = "; ".join(f"{name} {', '.join(v)}" for name, v in results.versions.items())
    return [
        f"Seeds: {', '.join(map(str, results.seeds))}. Epochs and settings were chosen by "
        f"{results.metric} ({meaning}) on the validation split. Cells give the mean ± "
        "sample SD over seeds; ↑ marks a metric where higher is better, and ↓ one where lower is.",
        "Differences are paired by seed and tested with the seeds-and-groups test: the variance "
        "over seeds plus a jackknife variance over the test set's groups (Obuchowski-Rockette), "
        "with Cochran and Cox's critical value. Holm's correction is applied within each task; a "
        f"verdict needs an adjusted p below {LEVEL}. The intervals are not adjusted.",
        "The test covers the randomness of training and the sampling of the test set. It does not "
        "cover the choice of settings or of the training split. Inconclusive does not mean equal.",
        *([f"Trained with {versions}."] if versions else []),
    ]


def _scores(results: Results, task: Task, metrics: Sequence[str]) -> Table:
    rows = [
        [
            method.name,
            f"{_finished(method.headline)} of {len(results.seeds)}",
            *(_cell([run.test.get(name) for run in method.headline]) for name in metrics),
            _cell([run.val.get(results.metric) for run in method.headline]),
        ]
        for method in task.methods
    ]
    header = ["method", "n", *map(_arrowed, metrics), f"val {results.metric}"]
    return Table("Test scores", header, rows)


def _other_scores(task: Task, metrics: Sequence[str]) -> Table:
    rows = [
        [_arrowed(name), *(_cell([r.test.get(name) for r in m.headline]) for m in task.methods)]
        for name in metrics
    ]
    return Table("Other test scores", ["metric", *(method.name for method in task.methods)], rows)


def _differences(results: Results, comparisons: Sequence[Comparison]) -> Table:
    def row(c: Comparison) -> list[str]:
        d = c.difference
        interval = UNDEFINED if math.isnan(d.lo) else f"[{d.lo:+.3f}, {d.hi:+.3f}]"
        diff = UNDEFINED if math.isnan(d.diff) else f"{d.diff:+.3f}"
        return [c.a, diff, interval, _p(d.p), _p(c.p_holm), c.verdict]

    title = f"Test {_arrowed(results.metric)} minus that of {results.baseline}"
    header = ["method", "difference", "95% interval", "p", "Holm p", "verdict"]
    return Table(title, header, [row(c) for c in comparisons], text_columns=(0, 5))


def _grid(results: Results, task: Task) -> Table:
    rows = []
    for method in task.methods:
        by_setting: dict[str, list[Run]] = {}
        for run in method.runs:
            if run.seed == run.replicate:
                by_setting.setdefault(describe_setting(run.setting), []).append(run)
        for setting, runs in by_setting.items():
            score = _cell([run.val.get(results.metric) for run in runs])
            rows.append([method.name, setting, f"{_finished(runs)} of {len(runs)}", score])
    header = ["method", "setting", "n", f"val {_arrowed(results.metric)}"]
    return Table("Settings tried", header, rows, text_columns=(0, 1))


def _notes(method: Method) -> Iterator[str]:
    if method.settings > 1 and not method.headline:
        yield f"{method.name}: no setting is chosen, as runs are unfinished or have no score."
    elif method.settings > 1:
        chosen = describe_setting(method.headline[0].setting)
        seeds = (
            f"trained again on fresh seeds ({', '.join(str(r.seed) for r in method.headline)})"
            if method.reseeded
            else "not trained again, so its scores come from the runs that won and may flatter it"
        )
        yield f"{method.name}: {chosen} won on validation among {method.settings}, and was {seeds}."

    troubles: dict[str, list[Run]] = {}
    for run in method.runs:
        if run.state != "done":
            troubles.setdefault(run.state + f" ({run.reason})" * bool(run.reason), []).append(run)
        elif run.collapsed:
            troubles.setdefault("predicted one rank for every test image", []).append(run)
    for trouble, runs in troubles.items():
        yield f"{method.name}: {len(runs)} of {count(len(method.runs), 'run')} {trouble}."


def _finished(runs: Sequence[Run]) -> int:
    return sum(run.state == "done" for run in runs)


def _cell(values: Sequence[float | None]) -> str:
    summary = summarise(values)
    if summary.n == 0:
        return UNDEFINED
    spread = f" ± {summary.sd:.3f}" if summary.n > 1 else ""
    return f"{summary.mean:.3f}{spread}" + (f" (n={summary.n})" if summary.n < len(values) else "")


def _arrowed(metric: str) -> str:
    return f"{metric} {'↑' if METRICS[metric].higher_is_better else '↓'}"


def _p(p: float) -> str:
    return UNDEFINED if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
