"""Ranks the methods over all data sets, with one score per data set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ordbench.reports.analysis.data_sets import DataSets
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.differences import holm
from ordbench.reports.stats.ranking import Friedman, friedman, places, tasks_needed, wilcoxon


@dataclass(frozen=True)
class PostHoc:
    """Wilcoxon's test of one pair of methods."""

    a: str
    b: str
    """The method with the worse mean rank."""
    wins: int
    losses: int
    p: float
    p_holm: float
    differ: bool


@dataclass(frozen=True)
class Ranking:
    tasks: Sequence[str]
    """The tasks on which every method has a score."""
    mean_ranks: Mapping[str, float]
    """By method, the best first."""
    friedman: Friedman | None = None
    """None unless there are enough data sets for the post-hoc tests to reject."""
    pairs: Sequence[PostHoc] = ()
    data_sets: int = 0
    """How many independent data sets the tasks are on."""

    def cliques(self) -> list[tuple[int, int]]:
        """Find the longest stretches of `mean_ranks` in which no two differ, as (first, last)."""
        names = list(self.mean_ranks)
        apart = {(p.a, p.b) for p in self.pairs if p.differ}
        stretches: list[tuple[int, int]] = []
        for first in range(len(names)):
            last = first
            for later in names[first + 1 :]:
                if any((name, later) in apart for name in names[first : last + 1]):
                    break
                last += 1
            if last > max(first, stretches[-1][1] if stretches else 0):
                stretches.append((first, last))
        return stretches


def rank_methods(scores: Mapping[str, Mapping[str, float]], data_sets: DataSets) -> Ranking | None:
    """Rank methods by their `scores`, which go by task and method. A larger score is better."""
    names = list(dict.fromkeys(name for by_method in scores.values() for name in by_method))
    tasks = [task for task, by_method in scores.items() if len(by_method) == len(names)]
    blocks = [kept for group in data_sets.values() if (kept := [t for t in group if t in tasks])]
    if len(blocks) < 2 or len(names) < 2:
        return None
    columns = {
        name: np.array([np.mean([scores[task][name] for task in block]) for block in blocks])
        for name in names
    }
    table = np.column_stack(list(columns.values()))
    ranks = dict(zip(names, places(table).mean(0).tolist(), strict=True))
    ranks = dict(sorted(ranks.items(), key=lambda item: item[1]))
    if len(blocks) < tasks_needed(len(names)):
        return Ranking(tasks, ranks, data_sets=len(blocks))

    overall = friedman(table)
    gaps = {(a, b): (columns[a] - columns[b]).round(10) for a, b in combinations(ranks, 2)}
    p_values = [wilcoxon(gap) for gap in gaps.values()]
    pairs = []
    for (pair, gap), p, p_holm in zip(gaps.items(), p_values, holm(p_values).tolist(), strict=True):
        differ = overall.p < LEVEL and p_holm < LEVEL
        pairs.append(PostHoc(*pair, int((gap > 0).sum()), int((gap < 0).sum()), p, p_holm, differ))
    return Ranking(tasks, ranks, overall, pairs, len(blocks))
