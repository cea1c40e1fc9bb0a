"""Finds the tasks that count as one data set, and averages differences over the data sets."""

import itertools
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ordbench.reports.analysis.comparison import IDENTICAL, Comparison, lacking_runs, with_verdicts
from ordbench.reports.results import Question, Task, by_key
from ordbench.reports.stats.differences import Difference
from ordbench.reports.stats.pooling import random_effects

RANDOM_EFFECTS = "random effects"
LEAST_OVERLAP, LEAST_AGREEMENT = 0.05, 0.9
Truth = Mapping[object, int]
"""The true rank of each of a task's test images, by the image's id."""
DataSets = Mapping[str, Sequence[str]]
"""The names of each data set's tasks, by a name for the data set."""
_Parts = Mapping[str, Sequence[Comparison]]
"""One pair's comparisons on the tasks of each data set."""


@dataclass(frozen=True)
class Pooled:
    """One pair's difference on each data set, and its mean over them."""

    mean: Comparison
    by_data_set: Mapping[str, Difference]
    between_sd: float
    """The estimated SD of the true difference from one data set to another."""


def group_tasks(tasks: Sequence[Task], truths: Mapping[str, Truth]) -> DataSets:
    """Join the tasks that are on one data set, or that have test images in common."""
    joined = DisjointSet(task.name for task in tasks)
    named = {t.name: {run.dataset for m in t.methods for run in m.runs} - {""} for t in tasks}
    for a, b in itertools.combinations(named, 2):
        if not joined.connected(a, b) and (named[a] & named[b] or _overlap(truths[a], truths[b])):
            joined.merge(a, b)
    groups = by_key((joined[name], name) for name in named).values()
    return {
        f"{first} and {len(more)} more" if more else first: [first, *more]
        for first, *more in groups
    }


def _overlap(a: Truth, b: Truth) -> bool:
    """Say whether two tasks share test images. Ranks count too, as ids may be alike by chance."""
    common = a.keys() & b.keys()
    if not common or len(common) < LEAST_OVERLAP * min(len(a), len(b)):
        return False
    return fmean(a[image] == b[image] for image in common) >= LEAST_AGREEMENT


def pool(
    families: Mapping[str, Sequence[Comparison]],
    data_sets: DataSets,
    question: Question,
    incomplete: Container[str] = (),
) -> list[Pooled]:
    """Pool each pair of the tasks' `families` that two or more data sets have, as one family.

    The `incomplete` methods lack a score on some task, and get no verdict in their favour.
    """
    by_pair = by_key(
        ((c.a, c.b), (name, c))
        for name, tasks in data_sets.items()
        for task in tasks
        for c in families[task]
        if c.incomplete or not math.isnan(c.difference.diff)
    )
    found = [parts for pairs in by_pair.values() if len(parts := by_key(pairs)) > 1]
    reported = [_pooled(parts, incomplete, question) for parts in found]
    means = with_verdicts([pooled.mean for pooled in reported], question)
    shared = with_verdicts(
        [_pooled(_shared(parts), incomplete, question).mean for parts in found], question
    )
    result = []
    for parts, pooled, mean, again in zip(found, reported, means, shared, strict=True):
        every = [c for part in parts.values() for c in part]
        mean = replace(
            mean,
            shared=again if all(c.shared for c in every) else None,
            is_confounded=any(c.is_confounded for c in every),
            only_decoder_differs=all(c.only_decoder_differs for c in every),
        )
        result.append(replace(pooled, mean=mean))
    return result


def _shared(parts: _Parts) -> _Parts:
    """Take each comparison with one decoder for both methods, where there is such a one."""
    return {name: [c.shared or c for c in part] for name, part in parts.items()}


def _pooled(parts: _Parts, lacking: Container[str], question: Question) -> Pooled:
    every = [c for part in parts.values() for c in part]
    pair = (every[0].a, every[0].b)
    incomplete = tuple(name for name in pair if name in lacking)
    by_data_set = {name: _averaged([c.difference for c in part]) for name, part in parts.items()}
    estimates = by_data_set.values()
    if any(math.isnan(d.diff) for d in estimates):  # The other data sets alone would be biased.
        mean, between_sd, note = Difference(math.nan), math.nan, lacking_runs(incomplete)
    else:
        variances = [math.nan if question.equal_weights else d.se**2 for d in estimates]
        mean, between_sd = random_effects([d.diff for d in estimates], variances)
        mean = replace(mean, bias=fmean(d.bias for d in estimates))
        note = "" if mean.tested else "zero variance"
        if all(c.note == IDENTICAL for c in every):
            note = IDENTICAL
    comparison = Comparison(*pair, mean, RANDOM_EFFECTS, len(parts), note, incomplete=incomplete)
    return Pooled(comparison, by_data_set, between_sd)


def _averaged(tasks: Sequence[Difference]) -> Difference:
    """Average a data set's tasks. Their errors may be fully correlated, so none cancels out."""
    if len(tasks) == 1:
        return tasks[0]
    df = float(np.min([(d.df_seed, d.df_test) for d in tasks]))
    se = fmean(d.se for d in tasks)
    return Difference(fmean(d.diff for d in tasks), 0, se**2, df, df, fmean(d.bias for d in tasks))
