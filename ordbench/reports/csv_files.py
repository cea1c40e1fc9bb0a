"""The report's CSV files, at full precision. An empty cell is an undefined value."""

import csv
import io
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import Any

from ordbench.reports.analysis.analysis import Analysis
from ordbench.reports.analysis.comparison import Comparison
from ordbench.reports.content.subgroup_text import verdict
from ordbench.reports.results import Results, Run, Task
from ordbench.reports.stats.power import detectable_gap, detectable_limit, seeds_needed
from ordbench.settings import describe_value

Rows = Iterator[Sequence[Any]]
"""The first row is the header."""
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_RUN_FIELDS = (
    *("headline", "collapsed", "epoch", "seconds", "threads", "reason"),
    *("replicate", "fresh", "proposal", "parameters", "device", "dataset"),
)


_SHARED_COLUMNS = [f"{name}_shared_decoder" for name in ("verdict", "diff", "lo", "hi", "p_holm")]


def csv_files(analysis: Analysis) -> dict[str, str]:
    """Return each file's text. All but those of subgroups are written even without rows."""
    has_subgroups = any(task.subgroups for task in analysis.tasks)
    names = (name for name in TABLES if has_subgroups or not name.startswith("subgroup"))
    return {f"{name}.csv": as_csv(TABLES[name](analysis)) for name in names}


def run_rows(results: Results) -> Rows:
    """Yield the header and the rows of runs.csv."""
    runs = [(t, m, run) for t in results.tasks for m in t.methods for run in m.runs]
    runs = [(task, method, run) for task, method, run in runs if run.headline or not task.on_cohort]
    varied = list(dict.fromkeys(key for _, _, run in runs for key in run.setting))
    first = ("task", "method", "seed", "fold", "trial", "state")
    yield [
        *first,
        *(f"setting.{key}" if key in (*first, *_RUN_FIELDS) else key for key in varied),
        *(f"{split}_{name}" for split in ("val", "test") for name in results.metrics),
        *_RUN_FIELDS,
    ]
    for task, method, run in runs:
        yield [
            *(task.name, method.name, run.seed, run.fold, run.trial, run.state),
            *(_setting(run.setting.get(key)) for key in varied),
            *(scores.get(name) for scores in (run.val, run.test) for name in results.metrics),
            *(getattr(run, name) for name in _RUN_FIELDS),
        ]


def _summary(results: Results) -> Rows:
    yield ["task", "method", "metric", "mean", "sd", "n", "over", "runs"]
    for task in results.tasks:
        for method in task.methods:
            for name in results.metrics:
                yield [task.name, method.name, name, *_summarised(task, method.headline, name)]


def _derived(analysis: Analysis) -> Rows:
    yield ["task", "method", "variant", "metric", "mean", "sd", "n", "over", "runs"]
    for task in analysis.tasks:
        variants = [(m, *pair) for m, d in task.diagnostics.items() for pair in d.derived.items()]
        for method, variant, runs in [*variants, ("", "floor", task.floor)]:
            for name in runs[0].test if runs else ():
                yield [task.name, method, variant, name, *_summarised(task, runs, name)]


def _summarised(task: Task, runs: Sequence[Run], metric: str) -> list[Any]:
    s = task.summarise(runs, "test", metric)
    return [s.mean, s.sd, s.n, "folds" if task.is_folded else "seeds", s.runs]


def _pairwise(analysis: Analysis) -> Rows:
    yield [
        *("task", "metric", "a", "b", "diff", "lo", "hi", "p", "p_holm", "test", "verdict"),
        *("n", "note", "margin", "p_equivalent", "var_seed", "var_test"),
        *("detectable", "detectable_limit", "seeds_needed"),
        *_SHARED_COLUMNS,
    ]
    question = analysis.results.question
    for task in analysis.tasks:
        for c in task.every_comparison:
            d = c.difference
            with_more_seeds = [detectable_limit(d), seeds_needed(d, abs(d.diff))]
            yield [
                *(task.name, question.metric, c.a, c.b, d.diff, d.lo, d.hi, d.p, c.p_holm),
                *(c.test if d.tested else "none", c.verdict, c.pairs, _note(c)),
                *(question.margin, c.p_equivalent, d.var_seed, d.var_test, detectable_gap(d)),
                *([None, None] if task.is_folded else with_more_seeds),
                *_shared(c),
            ]


def _pooled(analysis: Analysis) -> Rows:
    yield [
        *("metric", "a", "b", "diff", "lo", "hi", "p", "p_holm", "verdict"),
        *("data_sets", "between_sd", "note", *_SHARED_COLUMNS),
    ]
    for pooled in analysis.every_pooled:
        c, d = pooled.mean, pooled.mean.difference
        yield [
            *(analysis.results.question.metric, c.a, c.b, d.diff, d.lo, d.hi, d.p, c.p_holm),
            *(c.verdict, c.pairs, pooled.between_sd, _note(c), *_shared(c)),
        ]


def _shared(c: Comparison) -> list[Any]:
    if (again := c.shared) is None:
        return [None] * len(_SHARED_COLUMNS)
    d = again.difference
    return [again.verdict, d.diff, d.lo, d.hi, again.p_holm]


def _note(c: Comparison) -> str:
    if not c.rests_on_decoder:
        return c.note
    why = (
        "the gap is the decoder's" if c.only_decoder_differs else "the decoder decides the verdict"
    )
    return "; ".join(filter(None, (c.note, why)))


def _fairness(analysis: Analysis) -> Rows:
    yield ["task", "setting", "method", "value"]
    for task in analysis.tasks:
        for key, values in task.differences.items():
            yield from ([task.name, key, name, text] for text in values for name in values[text])


def _anova(analysis: Analysis) -> Rows:
    yield ["task", "term", "ss", "df", "F", "p", "F_hc3", "p_hc3", "methods"]
    for task in analysis.tasks:
        for grid in task.grids:
            yield from ([task.name, *astuple(t), "; ".join(grid.methods)] for t in grid.terms)


def _tukey(analysis: Analysis) -> Rows:
    yield ["task", "factor", "a", "b", "diff", "p", "lo", "hi", "methods"]
    for task in analysis.tasks:
        for grid in task.grids:
            for c in grid.contrasts:
                methods = "; ".join(grid.methods)
                yield [task.name, c.factor, c.a, c.b, c.diff, c.p, c.lo, c.hi, methods]


def _friedman(analysis: Analysis) -> Rows:
    yield ["method", "mean_rank", "tasks", "chi2", "df", "p", "F", "p_F", "critical_difference"]
    if ranking := analysis.ranking:
        test = astuple(ranking.friedman) if ranking.friedman else [None] * 6
        yield from ([*pair, ranking.data_sets, *test] for pair in ranking.mean_ranks.items())


def _wilcoxon(analysis: Analysis) -> Rows:
    yield ["a", "b", "wins", "losses", "p", "p_holm", "differ"]
    yield from map(astuple, analysis.ranking.pairs if analysis.ranking else ())


def _subgroups(analysis: Analysis) -> Rows:
    yield [
        *("task", "column", "level", "method", "metric", "mean", "sd", "n", "lo", "hi"),
        *("images", "groups", "small"),
    ]
    for task, found in ((t, column) for t in analysis.tasks for column in t.subgroups):
        for s in found.scores:
            yield [
                *(task.name, found.column, s.level.name, s.method, s.metric),
                *(s.estimate.diff, s.sd, s.seeds, s.estimate.lo, s.estimate.hi),
                *(s.level.images, s.level.groups, s.level.is_small),
            ]


def _subgroup_gaps(analysis: Analysis) -> Rows:
    yield [
        *("task", "column", "method", "metric", "a", "b", "diff", "lo", "hi", "p", "p_holm"),
        *("verdict", "small"),
    ]
    for task, found in ((t, column) for t in analysis.tasks for column in t.subgroups):
        for g in found.gaps:
            d = g.difference
            yield [
                *(task.name, found.column, g.method, found.gap_metric, g.a.name, g.b.name),
                *(d.diff, d.lo, d.hi, d.p, g.p_holm, verdict(g), g.a.is_small or g.b.is_small),
            ]


TABLES: dict[str, Callable[[Analysis], Rows]] = {
    "runs": lambda analysis: run_rows(analysis.results),
    "summary": lambda analysis: _summary(analysis.results),
    "pairwise": _pairwise,
    "pooled": _pooled,
    "fairness": _fairness,
    "anova": _anova,
    "tukey": _tukey,
    "derived": _derived,
    "friedman": _friedman,
    "wilcoxon": _wilcoxon,
    "subgroups": _subgroups,
    "subgroup_gaps": _subgroup_gaps,
}


def _setting(value: Any) -> Any:
    return describe_value(value) if isinstance(value, dict | list) else value


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(FORMULA_STARTS):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return None if isinstance(value, float) and math.isnan(value) else value
