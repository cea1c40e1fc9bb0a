"""Compares two methods on one task: which test applies, and its verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal, Self

import numpy as np

from ordbench.reports.analysis.outcomes import Outcome, RunKey, Side
from ordbench.reports.results import Question, Task, by_key
from ordbench.reports.stats import LEVEL, differences
from ordbench.reports.stats.differences import Difference, holm
from ordbench.reports.stats.means import over_seeds_and_groups
from ordbench.scoring.scorers import Floats, Scorer

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
SEEDS_AND_GROUPS, CORRECTED_T, PAIRED_T = "seeds-and-groups", "corrected t", "paired t"
GROUPS, UNPAIRED = "groups", "unpaired seeds-and-groups"
"""The tests for a method with one run, and for methods whose runs form no pairs."""
IDENTICAL = "identical predictions"
ROUNDING = 1e-6
"""A difference and a standard error below this come from probabilities rounded to float32."""
FEWEST_GROUPS = 30
"""The test's error rate is known only from this many groups up."""
_OPPOSITE: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}
_Runs = Mapping[RunKey, Outcome]


@dataclass(frozen=True)
class Comparison:
    """The test of method a against method b, on one task or over several data sets."""

    a: str
    b: str
    difference: Difference
    """a minus b."""
    test: str
    pairs: int
    """The number of paired seeds, or of folds. Without pairs, the smaller number of runs."""
    note: str
    """Why there is no test, or what to keep in mind about it."""
    p_holm: float = np.nan
    p_equivalent: float = np.nan
    verdict: Verdict = "inconclusive"
    shared: "Comparison | None" = None
    """The same comparison with the `auto` rule for both, if their saved outputs allow it."""
    is_confounded: bool = False
    """Whether the two methods were decoded by different rules."""
    only_decoder_differs: bool = False
    incomplete: tuple[str, ...] = ()
    """Those of a and b that have a planned run without a score."""

    @property
    def finding(self) -> str:
        """The verdict, or "untested" where there was no test."""
        return self.verdict if self.difference.tested else "untested"

    @property
    def shown_verdict(self) -> str:
        """The verdict as a reader sees it, for whom identical predictions leave nothing open."""
        return "identical" if self.note == IDENTICAL else self.verdict

    @property
    def is_of_fitted_models(self) -> bool:
        """Whether there is a test, and it leaves out the randomness of training."""
        return self.test == GROUPS and self.difference.tested

    @property
    def rests_on_decoder(self) -> bool:
        """Whether one rule for both would change the verdict, or leave nothing to compare."""
        if self.is_confounded and self.only_decoder_differs:
            return self.note != IDENTICAL
        return self.is_confounded and (self.shared or self).verdict != self.verdict

    def swapped(self) -> Self:
        """Return the same comparison as b minus a."""
        return replace(
            self,
            a=self.b,
            b=self.a,
            difference=replace(self.difference, diff=0.0 - self.difference.diff),
            verdict=_OPPOSITE.get(self.verdict, self.verdict),
            shared=self.shared and self.shared.swapped(),
        )


def with_verdicts(family: Sequence[Comparison], question: Question) -> list[Comparison]:
    """Add the verdicts of one Holm family, which also counts the pairs without a test."""
    family = [_unless_lost_runs_help(comparison, question) for comparison in family]
    adjusted = holm([comparison.difference.p for comparison in family]).tolist()
    return [_with_verdict(c, p, question) for c, p in zip(family, adjusted, strict=True)]


def against(baseline: str, family: Sequence[Comparison]) -> list[Comparison]:
    """Select the comparisons with the baseline, each as the other method minus the baseline."""
    return [c if c.b == baseline else c.swapped() for c in family if baseline in (c.a, c.b)]


def on_one_split(
    metric: Scorer, gaps: Sequence[float], resampled: Sequence[Floats], groups: int
) -> Difference:
    """Test each seed's difference in the metric, given its difference in `Scorer.resampled`."""
    return over_seeds_and_groups(gaps, resampled, groups, metric.smooth)


def without_pairs(
    metric: Scorer, a: Sequence[Outcome], b: Sequence[Outcome], groups: int
) -> Difference:
    """Test the mean score of some runs minus that of others, on one test set.

    If either side has one run, the spread of its method's runs is unknown. Then only the groups
    are resampled, and the test is about these fitted models.
    """
    scores = [np.array([run.score for run in runs], float) for runs in (a, b)]
    resampled = [np.array([run.resampled for run in runs]) for runs in (a, b)]
    gap = scores[0].mean() - scores[1].mean()
    of_means = on_one_split(metric, [gap], [resampled[0].mean(0) - resampled[1].mean(0)], groups)
    if min(len(a), len(b)) == 1:
        return of_means
    methods = [
        (
            on_one_split(metric, own.tolist(), list(values), groups),
            on_one_split(metric, [own.mean()], [values.mean(0)], groups),
        )
        for own, values in zip(scores, resampled, strict=True)
    ]
    return differences.unpaired(of_means, methods)


def compare_pair(
    task: Task, question: Question, sides: dict[str, Side], shared: bool = False
) -> Comparison:
    """Test the first of two `sides` minus the second, as reported or with a `shared` decoder.

    `with_verdicts` adds the verdict.
    """
    test, a, b = _test_and_runs(task, list(sides.values()), shared)
    test_sets = {(fold, run.images) for (fold, _), run in (*a.items(), *b.items()) if run.images}
    if not (a and b):
        difference, note = Difference(np.nan), "no seed has a score for both"
    elif len(test_sets) > len({fold for fold, _ in test_sets}):
        difference, note = Difference(np.nan), "their test images differ"
    else:
        difference, note = _apply(test, task, question, a, b)
    pairs = len({fold for fold, _ in a}) if task.is_folded else min(len(a), len(b))
    first, second = sides
    incomplete = tuple(name for name, side in sides.items() if not side.is_complete)
    return Comparison(first, second, difference, test, pairs, note, incomplete=incomplete)


def lacking_runs(names: Sequence[str]) -> str:
    return f"some runs of {' and '.join(names)} have no score"


def _test_and_runs(task: Task, sides: Sequence[Side], shared: bool) -> tuple[str, _Runs, _Runs]:
    """Choose the test and each side's runs for it.

    Runs are paired by fold and replicate, and one whose partner is lost is left out. Methods that
    were never given the same seeds, such as a model and a human reader, keep all their runs.
    """
    outcomes = (side.shared if shared else side.reported for side in sides)
    a, b = ({key: run for key, run in runs.items() if run.score is not None} for runs in outcomes)
    planned_a, planned_b = (side.reported.keys() for side in sides)
    has_predictions = all(run.images for run in (*a.values(), *b.values()))
    if has_predictions and not task.is_folded and min(len(planned_a), len(planned_b)) == 1:
        return GROUPS, a, b
    if has_predictions and planned_a != planned_b and all(side.is_complete for side in sides):
        return CORRECTED_T if task.is_folded else UNPAIRED, a, b
    keys = [key for key in a if key in b]
    a, b = ({key: runs[key] for key in keys} for runs in (a, b))
    if task.is_folded:
        return CORRECTED_T, a, b
    are_predicted = all(a[key].images and b[key].images for key in keys)
    return SEEDS_AND_GROUPS if are_predicted else PAIRED_T, a, b


def _apply(test: str, task: Task, question: Question, a: _Runs, b: _Runs) -> tuple[Difference, str]:
    """Apply a test, and return its result with a `Comparison`'s note."""
    gaps = _gaps(a, b, by_fold=test not in (SEEDS_AND_GROUPS, PAIRED_T))
    untested = Difference(float(np.mean(gaps)))
    if _are_identical(a, b):
        return Difference(0.0), IDENTICAL
    if len(gaps) < 2 and test not in (GROUPS, UNPAIRED):
        return untested, f"a test needs two {'folds' if task.is_folded else 'seeds'}"
    note = ""
    if test == CORRECTED_T:
        difference = differences.corrected_t(gaps, task.test_over_train)
    elif test == PAIRED_T:
        difference = differences.paired_t(gaps)
        note = "holds for this test set only"
    else:
        metric = question.scorers[question.metric]
        groups = next(iter(a.values())).groups
        if groups < 2:
            return untested, "a test needs two groups of test images"
        if test == SEEDS_AND_GROUPS:
            resampled = [a[key].resampled - b[key].resampled for key in a]
            difference = on_one_split(metric, gaps, resampled, groups)
        else:
            difference = without_pairs(metric, list(a.values()), list(b.values()), groups)
        if math.isnan(difference.se):
            return untested, "the metric is undefined when a group is left out"
        is_tiny = difference.tested and max(abs(difference.diff), difference.se) < ROUNDING
        if is_tiny and metric.needs_probabilities:
            return untested, "their scores differ only by rounding"
        if groups < FEWEST_GROUPS:
            note = f"only {groups} test groups, so p is rough"
    return (difference, note) if difference.tested else (untested, "zero variance")


def _gaps(a: _Runs, b: _Runs, by_fold: bool) -> list[float]:
    """Subtract the scores of paired runs, or the mean scores of each fold."""
    of_a, of_b = (
        by_key(
            (key[0] if by_fold else key, run.score)
            for key, run in runs.items()
            if run.score is not None
        )
        for runs in (a, b)
    )
    return [fmean(scores) - fmean(of_b[key]) for key, scores in of_a.items() if key in of_b]


def _are_identical(a: _Runs, b: _Runs) -> bool:
    """Say whether paired runs predict the same. Without pairs, all runs of a fold have to."""
    if not all(run.answers for run in (*a.values(), *b.values())):
        return False
    if a.keys() == b.keys():
        return all(a[key].answers == b[key].answers for key in a)
    answers = {(fold, run.answers) for (fold, _), run in (*a.items(), *b.items())}
    return len(answers) == len({fold for fold, _ in answers})


def _unless_lost_runs_help(c: Comparison, question: Question) -> Comparison:
    """Drop a difference that favours a method with lost runs, since those may be its worst."""
    gain = question.sign(question.metric) * c.difference.diff
    if (c.a in c.incomplete and gain >= 0) or (c.b in c.incomplete and gain <= 0):
        return replace(c, difference=Difference(np.nan), note=lacking_runs(c.incomplete))
    return c


def _with_verdict(comparison: Comparison, p_holm: float, question: Question) -> Comparison:
    """Add the verdict. Without a test the p-values are NaN, so it stays inconclusive."""
    d = comparison.difference
    p_equivalent = (
        d.p_equivalent(question.margin) if question.margin and not comparison.incomplete else np.nan
    )
    verdict: Verdict = "inconclusive"
    if p_holm < LEVEL:
        verdict = "better" if question.sign(question.metric) * d.diff > 0 else "worse"
    elif p_equivalent < LEVEL:
        verdict = "equivalent"
    return replace(comparison, p_holm=p_holm, p_equivalent=p_equivalent, verdict=verdict)
