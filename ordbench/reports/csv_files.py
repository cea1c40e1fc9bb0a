"""The report's CSV files, at full precision. An empty cell is an undefined value."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ordbench.reports.comparison import Comparison
from ordbench.reports.metrics import METRICS
from ordbench.reports.results import Results
from ordbench.settings import describe_value


def runs_csv(results: Results) -> str:
    runs = [(t, m, run) for t in results.tasks for m in t.methods for run in m.runs]
    varied = list(dict.fromkeys(key for _, _, run in runs for key in run.setting))
    header = [
        *("task", "method", "seed", "fold", "trial", "state", *varied),
        *(f"{split}_{name}" for split in ("val", "test") for name in METRICS),
        *("headline", "collapsed", "epoch", "seconds", "threads", "reason"),
    ]
    rows = (
        [
            *(task.name, method.name, run.seed, run.fold, run.trial, run.state),
            *(_setting(run.setting.get(key)) for key in varied),
            *(scores.get(name) for scores in (run.val, run.test) for name in METRICS),
            any(run is chosen for chosen in method.headline),
            *(run.collapsed, run.epoch, run.seconds, run.threads, run.reason),
        ]
        for task, method, run in runs
    )
    return _csv(header, rows)


def summary_csv(results: Results) -> str:
    rows = []
    for task in results.tasks:
        for method in task.methods:
            for name in METRICS:
                s = task.summarise(method.headline, "test", name)
                over = "folds" if len(task.folds) > 1 else "seeds"
                rows.append([task.name, method.name, name, s.mean, s.sd, s.n, over, s.runs])
    return _csv(["task", "method", "metric", "mean", "sd", "n", "over", "runs"], rows)


def pairwise_csv(metric: str, comparisons: Mapping[str, Sequence[Comparison]]) -> str:
    header = ["task", "metric", "a", "b", "diff", "lo", "hi", "p", "p_holm", "test", "verdict"]
    rows = []
    for task, family in comparisons.items():
        for c in family:
            d = c.difference
            test = "none" if math.isnan(d.p) else c.test
            numbers = (d.diff, d.lo, d.hi, d.p, c.p_holm)
            rows.append([task, metric, c.a, c.b, *numbers, test, c.verdict, c.pairs, c.note])
    return _csv([*header, "n", "note"], rows)


def _setting(value: Any) -> Any:
    return describe_value(value) if isinstance(value, dict | list) else value


def _csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([_cell(value) for value in row] for row in (header, *rows))
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # A spreadsheet would run it as a formula.
    return None if isinstance(value, float) and math.isnan(value) else value
