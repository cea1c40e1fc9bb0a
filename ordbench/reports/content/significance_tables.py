"""The tables of statistical tests."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordbench.reports.analysis.across_tasks import Ranking
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.comparison import CORRECTED_T, PAIRED_T, SEEDS_AND_GROUPS, Comparison
from ordbench.reports.analysis.grids import Grid
from ordbench.reports.stats.differences import Difference
from ordbench.reports.stats.factorial import Cells, Contrast
from ordbench.reports.stats.power import MOST_SEEDS, detectable_gap, detectable_limit, seeds_needed
from ordbench.reports.tables import UNDEFINED, Table
from ordbench.reports.wording import interval, listed, number, p_value, signed, with_arrow

UNEQUAL_SPREADS = 5
"""A ratio of the cells' SDs above which the plain F is not to be trusted."""
_TESTS = {
    SEEDS_AND_GROUPS: "The seeds-and-groups test, paired by seed.",
    CORRECTED_T: "The corrected t-test, paired by fold.",
    PAIRED_T: "The paired t-test over seeds, which holds for this test set only.",
}


def differences(task: TaskAnalysis) -> list[Table]:
    question = task.question
    metric = with_arrow(question.metric, question)
    families = {}
    if task.comparisons:
        title = f"Test {metric} differences for every pair"
        if question.pairs == "baseline":
            title = f"Test {metric} minus that of {question.baseline}"
        families[title] = {_name(c, task): c for c in task.comparisons}
    if task.focus and len(task.every_comparison) > len(task.comparisons):
        rivals = filter(None, [*task.focus.rivals, task.focus.best])
        families[f"Test {metric} of {question.focus} minus each rival's"] = {c.b: c for c in rivals}
    tables = []
    for title, family in families.items():
        notes = list(dict.fromkeys(_TESTS[c.test] for c in family.values() if c.difference.tested))
        tables.append(_verdicts(title, "n", family, notes, task))
    return tables


def pooled(analysis: Analysis) -> list[Table]:
    if not (every := analysis.every_pooled):
        return []
    question = analysis.results.question
    title = f"Mean difference in test {with_arrow(question.metric, question)} over the data sets"
    family = {f"{p.mean.a} minus {p.mean.b}": p.mean for p in every}
    notes = [
        "A random-effects mean, whose interval covers the choice of data sets. The SD is that of "
        "the true difference from one data set to another."
    ]
    table = _verdicts(title, "data sets", family, notes, analysis.tasks[0])
    rows = [[*row, number(p.between_sd)] for row, p in zip(table.rows, every, strict=True)]
    return [replace(table, header=[*table.header, "SD"], rows=rows)]


def _verdicts(
    title: str, unit: str, family: dict[str, Comparison], notes: Sequence[str], task: TaskAnalysis
) -> Table:
    header = ["method", unit, "difference", "95% interval", "p", "Holm p", "verdict"]
    rows = [
        [name, str(c.pairs), *_estimate(c.difference), p_value(c.p_holm), c.verdict]
        for name, c in family.items()
    ]
    note = " ".join(notes)
    if len(family) > 1:
        note += " Holm p is adjusted for several comparisons; intervals are not."
    if any(c.is_confounded for c in family.values()):
        header.append("with one decoder")
        for row, c in zip(rows, family.values(), strict=True):
            again = c.shared
            row.append(f"{again.verdict} ({signed(again.difference.diff)})" if again else UNDEFINED)
        rule = task.best_rule(task.question.metric)
        note += f" The decoders differ, so the test is repeated with the {rule} rule for both."
    return Table(title, header, rows, (0, *range(6, len(header))), note.strip())


def planning(task: TaskAnalysis) -> list[Table]:
    tested = [c for c in task.comparisons if c.difference.tested]
    if not tested:
        return []
    title = f"The gap in {task.question.name_of(task.question.metric)} that would be detected"
    note = "Such a gap is detected four times in five, at p < 0.05 before Holm's correction."
    if task.is_folded:
        rows = [[_name(c, task), number(detectable_gap(c.difference))] for c in tested]
        return [Table(title, ["method", "with these folds"], rows, note=note)]
    margin = task.question.margin
    more = [2 * len(task.seeds), 4 * len(task.seeds)]
    has_limit = tested[0].test == SEEDS_AND_GROUPS
    header = ["method", "now", *(f"{n} seeds" for n in more)]
    header += ["unlimited seeds"] if has_limit else []
    header += ["seeds for the observed gap", *([f"seeds for {margin:g}"] if margin else [])]
    rows = [
        [
            _name(c, task),
            *(number(detectable_gap(c.difference, n)) for n in (None, *more)),
            *([_limit(c)] if has_limit else []),
            *(_seeds(c, gap) for gap in (abs(c.difference.diff), margin) if gap is not None),
        ]
        for c in tested
    ]
    note += " The values are rough, as their variances come from these few runs."
    return [Table(title, header, rows, note=note)]


def _limit(comparison: Comparison) -> str:
    limit = detectable_limit(comparison.difference)
    return "not known" if math.isnan(limit) else number(limit)


def needs_more_images(comparison: Comparison, gap: float) -> bool:
    return detectable_gap(comparison.difference, math.inf) > gap


def variance_analysis(grid: Grid, task: TaskAnalysis) -> list[Table]:
    if grid.cells is None:
        return []
    subject = f"test {task.question.name_of(task.question.metric)}"
    if any(grid.methods):
        subject += f" of {listed(grid.methods, 4)}"
    terms = [
        [t.name, f"{t.ss:.3g}", str(t.df), _f(t.F), p_value(t.p), _f(t.F_hc3), p_value(t.p_hc3)]
        for t in grid.terms
    ]
    terms[-1][3:] = [""] * 4  # The residual has no test.
    pairs = [[c.factor, c.a, c.b, *_estimate(c)] for c in grid.contrasts]
    unit = "Seeds, each averaged over the folds," if task.is_folded else "Seeds"
    scope = f"{unit} are the replicates, so this holds for these test images only."
    return [
        Table(
            f"Type III ANOVA of {subject}",
            ["term", "SS", "df", "F", "p", "F (HC3)", "p (HC3)"],
            terms,
            note=f"{scope} {_spreads(grid.cells)}",
            footer_rows=1,
        ),
        Table(
            f"Tukey's test of {subject}",
            ["factor", "a", "b", "a minus b", "95% interval", "p"],
            pairs,
            (0, 1, 2),
            f"Equally weighted marginal means; intervals and p are adjusted by factor. {scope}",
        ),
    ]


def post_hoc(ranking: Ranking) -> Table:
    rows = []
    for p in ranking.pairs:
        numbers = [str(p.wins), str(p.losses), p_value(p.p), p_value(p.p_holm)]
        rows.append([p.a, p.b, *numbers, "differ" if p.differ else "inconclusive"])
    header = ["a", "b", "a wins", "b wins", "p", "Holm p", "verdict"]
    note = "Exact signed-rank tests on one mean per data set. Friedman's test must also reject."
    title = f"Wilcoxon tests over {ranking.data_sets} data sets"
    return Table(title, header, rows, (0, 1, 6), note)


def _name(c: Comparison, task: TaskAnalysis) -> str:
    return f"{c.a} minus {c.b}" if task.question.pairs == "all" else c.a


def _estimate(d: Difference | Contrast) -> list[str]:
    return [signed(d.diff), interval(d.lo, d.hi), p_value(d.p)]


def _seeds(comparison: Comparison, gap: float) -> str:
    seeds = seeds_needed(comparison.difference, gap)
    if seeds < math.inf:
        return str(seeds)
    return "needs more images" if needs_more_images(comparison, gap) else f"over {MOST_SEEDS:,}"


def _f(value: float) -> str:
    return UNDEFINED if math.isnan(value) else f"{value:.2f}"


def _spreads(cells: Cells) -> str:
    if math.isnan(cells.variance):
        lack = "zero variance within the cells" if cells.df else "one run in each cell"
        return f"With {lack}, nothing can be tested."
    repeated = cells.count > 1
    sds = np.sqrt(cells.squares[repeated] / (cells.count[repeated] - 1))
    span = f"The cells' SDs run from {number(sds.min())} to {number(sds.max())}"
    if sds.max() > UNEQUAL_SPREADS * sds.min():
        return f"{span}, so rely on HC3: the plain F and Tukey's test assume equal spreads."
    return f"{span}; HC3 does not assume that they are equal."
