"""Compares two methods on one task: which test applies, and its verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from ordbench.reports.analysis.outcomes import Outcome, RunKey, Side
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
    """The test of method a against method b, on one task or over several data sets."""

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
    def finding(self) -> str:
        """The verdict, or "untested" where there was no test."""
        return self.verdict if self.difference.tested else "untested"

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
            difference=replace(self.difference, diff=-self.difference.diff),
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
    if metric.smooth:
        return differences.seeds_and_groups(gaps, resampled)
    draws = np.array(resampled)
    defined = np.isfinite(draws).all(0)  # A draw may lack a rank that a user's metric needs.
    kept = draws[:, defined] if defined.mean() >= FEWEST_DEFINED_DRAWS else draws
    return differences.seeds_and_bootstrap(gaps, kept, groups)


def compare_pair(
    task: Task, question: Question, sides: dict[str, Side], shared: bool = False
) -> Comparison:
    """Test the first of two `sides` minus the second, as reported or with a `shared` decoder.

    Runs are paired by fold and replicate. `with_verdicts` adds the verdict.
    """
    a, b = (side.shared if shared else side.reported for side in sides.values())
    by_run: dict[RunKey, float] = {
        key: x.score - y.score
        for key, x in a.items()
        if x.score is not None and (y := b.get(key)) and y.score is not None
    }
    predicted = {key: (a[key], b[key]) for key in by_run if a[key].images and b[key].images}
    if task.is_folded:
        test = CORRECTED_T
        gaps = fold_means((fold, gap) for (fold, _), gap in by_run.items())
    else:
        test = SEEDS_AND_GROUPS if len(predicted) == len(by_run) else PAIRED_T
        gaps = list(by_run.values())

    test_sets = {(fold, run.images) for (fold, _), pair in predicted.items() for run in pair}
    if not gaps:
        difference, note = Difference(np.nan), "no seed has a score for both"
    elif len(test_sets) > len({fold for fold, _ in test_sets}):
        difference, note = Difference(np.nan), "their test images differ"
    else:
        difference, note = _apply(test, task, question, gaps, list(predicted.values()))
    first, second = sides
    incomplete = tuple(name for name, side in sides.items() if not side.is_complete)
    return Comparison(first, second, difference, test, len(gaps), note, incomplete=incomplete)


def lacking_runs(names: Sequence[str]) -> str:
    return f"some runs of {' and '.join(names)} have no score"


def _apply(
    test: str,
    task: Task,
    question: Question,
    gaps: Sequence[float],
    pairs: Sequence[tuple[Outcome, Outcome]],
) -> tuple[Difference, str]:
    """Apply a test, and return its result with a `Comparison`'s note."""
    untested = Difference(float(np.mean(gaps)))
    if pairs and all(x.answers == y.answers for x, y in pairs):
        return untested, IDENTICAL
    if len(gaps) < 2:
        return untested, f"a test needs two {'folds' if task.is_folded else 'seeds'}"
    note = ""
    if test == CORRECTED_T:
        difference = differences.corrected_t(gaps, task.test_over_train)
    elif test == PAIRED_T:
        difference = differences.paired_t(gaps)
        note = "holds for this test set only"
    else:
        groups = pairs[0][0].groups
        if groups < 2:
            return untested, "a test needs two groups of test images"
        resampled = [x.resampled - y.resampled for x, y in pairs]
        difference = on_one_split(question.scorers[question.metric], gaps, resampled, groups)
        if math.isnan(difference.se):
            return untested, "the metric is undefined when a group is left out"
        if groups < FEWEST_GROUPS:
            note = f"only {groups} test groups, so p is rough"
    return (difference, note) if difference.tested else (untested, "zero variance")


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
