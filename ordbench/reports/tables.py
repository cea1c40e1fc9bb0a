"""The report as plain text in tables and sentences, ready for any renderer to escape."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ordbench.errors import count, some
from ordbench.reports.comparison import CORRECTED_T, LEVEL, Comparison
from ordbench.reports.metrics import METRICS
from ordbench.reports.results import Method, Results, Run, Scored, Task
from ordbench.settings import describe_setting

HEADLINE_METRICS = ("qwk", "mae", "accuracy")
UNDEFINED = "n/a"
_ONE_SPLIT = (
    "On one split, cells give the mean ± sample SD over seeds. Differences are paired by seed and "
    "tested with the seeds-and-groups test: the variance over seeds plus a jackknife variance over "
    "the test set's groups (Obuchowski-Rockette), with Cochran and Cox's critical value. It covers "
    "the randomness of training and the sampling of the test set, but not the choice of settings "
    "or of the training split."
)
_FOLDS = (
    "On several folds, each chooses its settings on its own validation split, and its seeds are "
    "averaged. Cells give the mean ± sample SD over folds. Differences are paired by fold and "
    "tested with Nadeau and Bengio's corrected t-test, which allows for overlapping training sets."
)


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
    notes = [note for method in task.methods for note in _notes(task, method)]
    notes += [f"{c.a} against {c.b}: {c.note}." for c in comparisons if c.note]
    return Section(task.name, task.data, tables, notes, details)


def method_paragraphs(results: Results) -> list[str]:
    description = METRICS[results.metric].description
    meaning = description[0].lower() + description[1:]
    versions = "; ".join(f"{name} {', '.join(v)}" for name, v in results.versions.items())
    return [
        f"Seeds: {', '.join(map(str, results.seeds))}. Epochs and settings were chosen by "
        f"{results.metric} ({meaning}) on the validation split. "
        "↑ marks a metric where higher is better, and ↓ one where lower is.",
        *([_ONE_SPLIT] if any(len(task.folds) == 1 for task in results.tasks) else []),
        *([_FOLDS] if any(len(task.folds) > 1 for task in results.tasks) else []),
        f"Holm's correction is applied within each task; a verdict needs an adjusted p below "
        f"{LEVEL}. The intervals are not adjusted. Inconclusive does not mean equal.",
        *([f"Trained with {versions}."] if versions else []),
    ]


def _scores(results: Results, task: Task, metrics: Sequence[str]) -> Table:
    rows = [
        [
            method.name,
            f"{_finished(method.headline)} of {len(results.seeds) * len(task.folds)}",
            *(_cell(task, method.headline, "test", name) for name in metrics),
            _cell(task, method.headline, "val", results.metric),
        ]
        for method in task.methods
    ]
    n = "runs" if len(task.folds) > 1 else "n"
    header = ["method", n, *map(_arrowed, metrics), f"val {results.metric}"]
    over = f", as mean ± SD over {len(task.folds)} folds" * (len(task.folds) > 1)
    return Table(f"Test scores{over}", header, rows)


def _other_scores(task: Task, metrics: Sequence[str]) -> Table:
    rows = [
        [_arrowed(name), *(_cell(task, m.headline, "test", name) for m in task.methods)]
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
    title += ", by the corrected t-test" * (comparisons[0].test == CORRECTED_T)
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
            score = _cell(task, runs, "val", results.metric)
            rows.append([method.name, setting, f"{_finished(runs)} of {len(runs)}", score])
    header = ["method", "setting", "n", f"val {_arrowed(results.metric)}"]
    return Table("Settings tried", header, rows, text_columns=(0, 1))


def _notes(task: Task, method: Method) -> Iterator[str]:
    if method.settings > 1 and not method.headline:
        yield f"{method.name}: no setting is chosen, as runs are unfinished or have no score."
    elif method.settings > 1:
        folds: dict[str, list[int]] = {}
        for fold, run in {run.fold: run for run in method.headline}.items():
            folds.setdefault(describe_setting(run.setting), []).append(fold)
        chosen = "; ".join(
            setting + f" (fold{'s' * bool(won[1:])} {some(won, 20)})" * (len(task.folds) > 1)
            for setting, won in folds.items()
        )
        fresh = ", ".join(dict.fromkeys(str(run.seed) for run in method.headline))
        seeds = (
            f"trained again on fresh seeds ({fresh})"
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


def _cell(task: Task, runs: Sequence[Run], split: Scored, metric: str) -> str:
    summary = task.summarise(runs, split, metric)
    if summary.n == 0:
        return UNDEFINED
    spread = f" ± {summary.sd:.3f}" if summary.n > 1 else ""
    return f"{summary.mean:.3f}{spread}" + f" (n={summary.runs})" * (summary.runs < len(runs))


def _arrowed(metric: str) -> str:
    return f"{metric} {'↑' if METRICS[metric].higher_is_better else '↓'}"


def _p(p: float) -> str:
    return UNDEFINED if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
