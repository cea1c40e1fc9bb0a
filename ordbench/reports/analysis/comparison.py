"""Pairs of methods on one task: which test applies, and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ordbench.reports.analysis.diagnostics import Outcomes
from ordbench.reports.results import Question, Task, fold_means
from ordbench.reports.stats import LEVEL, differences
from ordbench.reports.stats.differences import Difference, holm
from ordbench.scoring.scorers import Floats, Scorer

Verdict = Literal["better", "worse", "equivalent", "inconclusive"]
SEEDS_AND_GROUPS, CORRECTED_T, PAIRED_T = "seeds-and-groups", "corrected t", "paired t"
IDENTICAL = "identical predictions"
FEWEST_GROUPS = 30
"""The test's error rate is known only from this many groups up."""
FEWEST_DEFINED_DRAWS = 0.9
_OPPOSITE: dict[Verdict, Verdict] = {"better": "worse", "worse": "better"}


@dataclass(frozen=True)
class Comparison:
    a: str
    b: str
    difference: Difference
    """a minus b."""
    test: str
    pairs: int
    """The number of paired seeds, or of folds where there are several."""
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
    def rests_on_decoder(self) -> bool:
        """Whether one rule for both would change the verdict, or leave nothing to compare."""
        if self.is_confounded and self.only_decoder_differs:
            return self.note != IDENTICAL
        return self.is_confounded and (self.shared or self).verdict != self.verdict

    def turned(self) -> Self:
        """Return the same comparison as b minus a."""
        return replace(
            self,
            a=self.b,
            b=self.a,
            difference=replace(self.difference, diff=-self.difference.diff),
            verdict=_OPPOSITE.get(self.verdict, self.verdict),
            shared=self.shared and self.shared.turned(),
        )


def judged(family: Sequence[Comparison], question: Question) -> list[Comparison]:
    """Add the verdicts of one Holm family, which also counts the pairs without a test."""
    family = [_without_flattery(comparison, question) for comparison in family]
    adjusted = holm([comparison.difference.p for comparison in family]).tolist()
    return [_judged(c, p, question) for c, p in zip(family, adjusted, strict=True)]


def against(baseline: str, family: Sequence[Comparison]) -> list[Comparison]:
    """Select the comparisons with the baseline, each as the other method minus the baseline."""
    return [c if c.b == baseline else c.turned() for c in family if baseline in (c.a, c.b)]


def on_one_split(
    metric: Scorer, gaps: Sequence[float], resampled: Sequence[Floats], groups: int
) -> Difference:
    """Test each seed's difference in the metric, given its difference in `Scorer.resampled`."""
    if metric.smooth:
        return differences.seeds_and_groups(gaps, resampled)
    draws = np.array(resampled)
    defined = np.isfinite(draws).all(0)  # A draw may lack a rank that a user's metric needs.
    kept = draws[:, defined] if defined.mean() >= FEWEST_DEFINED_DRAWS else draws
    return differences.seeds_and_bootstrap(gaps, kept, groups)


def compare_pair(
    task: Task, question: Question, names: tuple[str, str], a: Outcomes, b: Outcomes
) -> Comparison:
    """Test a minus b, with runs paired by fold and replicate. `judged` adds the verdict."""
    paired = {
        k: x - y
        for k, x in a.scores.items()
        if x is not None and (y := b.scores.get(k)) is not None
    }
    of_a, of_b = a.inputs, b.inputs
    gaps = list(paired.values())
    inputs = [(key[0], of_a[key], of_b[key]) for key in paired if key in of_a and key in of_b]
    test = SEEDS_AND_GROUPS if len(inputs) == len(paired) else PAIRED_T
    if task.is_folded:
        test = CORRECTED_T
        gaps = fold_means((fold, gap) for (fold, _), gap in paired.items())

    def outcome(difference: Difference, note: str) -> Comparison:
        incomplete = (
            name for name, side in zip(names, (a, b), strict=True) if not side.is_complete
        )
        return Comparison(*names, difference, test, len(gaps), note, incomplete=tuple(incomplete))

    if not paired:
        return outcome(Difference(np.nan), "no seed has a score for both")
    test_sets = {(fold, run.images) for fold, *both in inputs for run in both}
    if len(test_sets) > len({fold for fold, _ in test_sets}):
        return outcome(Difference(np.nan), "their test images differ")
    untested = Difference(float(np.mean(gaps)))
    if inputs and all(x.answers == y.answers for _, x, y in inputs):
        return outcome(untested, IDENTICAL)
    if len(gaps) < 2:
        return outcome(untested, f"a test needs two {'folds' if task.is_folded else 'seeds'}")

    note = ""
    if test == CORRECTED_T:
        difference = differences.corrected_t(gaps, task.test_over_train)
    elif test == PAIRED_T:
        difference = differences.paired_t(gaps)
        note = "holds for this test set only"
    else:
        resampled = [x.resampled - y.resampled for _, x, y in inputs]
        groups = inputs[0][1].groups
        difference = on_one_split(question.scorers[question.metric], gaps, resampled, groups)
        if groups < 2:
            return outcome(untested, "a test needs two groups of test images")
        if math.isnan(difference.se):
            return outcome(untested, "the metric is undefined when a group is left out")
        note = f"only {groups} test groups, so p is rough" if groups < FEWEST_GROUPS else ""
    return outcome(difference, note) if difference.tested else outcome(untested, "zero variance")


def lacking_runs(names: Sequence[str]) -> str:
    return f"some runs of {' and '.join(names)} have no score"


def _without_flattery(c: Comparison, question: Question) -> Comparison:
    """Drop a difference that favours a method with lost runs, since those may be its worst."""
    gain = question.sign(question.metric) * c.difference.diff
    if (c.a in c.incomplete and gain >= 0) or (c.b in c.incomplete and gain <= 0):
        return replace(c, difference=Difference(np.nan), note=lacking_runs(c.incomplete))
    return c


def _judged(comparison: Comparison, p_holm: float, question: Question) -> Comparison:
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
