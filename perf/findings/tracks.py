"""Reads a track's committed scores, and pools its differences as a report does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from ordbench.reports.analysis.comparison import Comparison, with_verdicts
from ordbench.reports.analysis.data_sets import pool
from ordbench.reports.results import Question
from ordbench.reports.settings import DEFAULT_MARGIN
from ordbench.reports.stats.differences import Difference
from ordbench.scoring.metrics import METRICS
from perf.findings import BASELINE


@dataclass(frozen=True)
class Track:
    runs: pd.DataFrame
    variances: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> Self:
        def joined(name: str) -> pd.DataFrame:
            files = sorted(folder.glob(f"*/{name}.csv"))
            return pd.concat(pd.read_csv(file).assign(task=file.parent.name) for file in files)

        return cls(joined("runs"), joined("variances"))

    @property
    def tasks(self) -> list[str]:
        return list(self.runs.task.unique())

    @property
    def methods(self) -> list[str]:
        return list(self.runs.method.unique())

    def only(self, tasks: Sequence[str], methods: Sequence[str]) -> Self:
        frames = (self.runs, self.variances)
        return type(self)(*(f[f.task.isin(tasks) & f.method.isin(methods)] for f in frames))

    def means(self, score: str) -> pd.DataFrame:
        """Average over each fold's seeds and then over the folds, with one column per task."""
        by_fold = self.runs.groupby(["method", "task", "fold"])[score].mean()
        return by_fold.groupby(["method", "task"]).mean().unstack().loc[self.methods]

    def chosen_on_validation(self, task: str) -> pd.DataFrame:
        """Give each fold's best method on validation, with its mean scores in that fold."""
        runs = self.runs[self.runs.task == task]
        means = runs.groupby(["fold", "method"], sort=False)[["val_qwk", "qwk"]].mean()
        return means.loc[means.groupby("fold").val_qwk.idxmax()].reset_index()

    def comparisons(self, score: str, task: str) -> dict[str, Comparison]:
        """Compare each method with the baseline on one task, as one Holm family."""
        runs = self.runs[self.runs.task == task]
        paired = runs.pivot(index=["fold", "seed"], columns="method", values=score)
        gaps = paired.sub(paired[BASELINE], axis=0).groupby("fold").mean().mean()
        rows = self.variances[(self.variances.task == task) & (self.variances.score == score)]
        parts = rows.set_index("method").drop(columns=["task", "score"]).to_dict("index")
        family = [
            Comparison(method, BASELINE, Difference(gaps[method], **variance), "", 0, "")
            for method, variance in parts.items()
        ]
        return {c.a: c for c in with_verdicts(family, question(score))}

    def pooled(self, score: str) -> dict[str, Comparison]:
        """Average each method's difference from the baseline over the tasks."""
        families = {task: list(self.comparisons(score, task).values()) for task in self.tasks}
        data_sets = {task: [task] for task in self.tasks}
        return {each.mean.a: each.mean for each in pool(families, data_sets, question(score))}

    def by_task(self, score: str, methods: Sequence[str]) -> dict[str, dict[str, Comparison]]:
        """Give each method's comparison on every task, and last its mean over them."""
        rows = {task: self.comparisons(score, task) for task in self.tasks}
        rows["mean"] = self.pooled(score)
        return {method: {name: row[method] for name, row in rows.items()} for method in methods}


def question(score: str) -> Question:
    metric = score.partition("_")[0]
    return Question(metric, METRICS[metric].higher_is_better, BASELINE, margin=DEFAULT_MARGIN)
