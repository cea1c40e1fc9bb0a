"""The settings that grids and searches tried and chose, and the ANOVA of each grid."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace

import numpy as np

from ordbench.errors import count, some
from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.analysis.grids import Grid
from ordbench.reports.content.references import cite
from ordbench.reports.content.score_cells import (
    Columns,
    Row,
    column,
    count_finished,
    floor_rows,
    headline_metrics,
    mean_and_sd,
    metric_columns,
    score_table,
)
from ordbench.reports.content.topic import Part, Topic
from ordbench.reports.csv_files import Rows
from ordbench.reports.figures import canvas
from ordbench.reports.figures.canvas import BLUE, GREY, LETTER, ORANGE, label
from ordbench.reports.figures.writing import Drawing, Plots
from ordbench.reports.results import Method, Run, by_key
from ordbench.reports.stats import LEVEL
from ordbench.reports.stats.factorial import Cells
from ordbench.reports.tables import UNDEFINED, Table
from ordbench.reports.wording import MOST_NAMES, estimate_cells, listed, number, p_value
from ordbench.settings import describe_setting, describe_value

MOST_INTERACTIONS = 6
UNEQUAL_SPREADS = 5
"""A ratio of the cells' SDs above which the plain F is not to be trusted."""


def effects(grid: Grid, task: TaskAnalysis) -> str:
    """Say which factors of a grid have a clear effect, for the task's findings."""
    subject = f"the grid of {listed(grid.methods, 4)}" if any(grid.methods) else "the grid"
    if grid.cells is None:
        return f"There is no ANOVA of {subject}: {grid.empty}."
    if math.isnan(grid.cells.variance):
        return f"The ANOVA of {subject} tests nothing, since no cell has runs that differ."
    # The plain F errs with unequal spreads and HC3 with equal ones, so a finding needs both.
    clear = [t.name for t in grid.terms if t.p < LEVEL and not t.p_hc3 >= LEVEL]
    effects = f"an effect of {listed(clear, MOST_NAMES)}" if clear else "no clear effect"
    metric = task.question.name_of(task.question.metric)
    text = f"In {subject}, ANOVA finds {effects} on {metric}, for this test set only."
    if grid.lost:
        text += f" It counts {count(grid.lost, 'run')} without a score as the grid's worst."
    return text


def _details(task: TaskAnalysis) -> Iterator[Part]:
    yield _chosen_settings(task)
    yield Plots(search_progress(task))
    for method in task.methods:
        if method.settings > 1 and not (method.search or task.on_cohort):
            yield _every_setting(task, method)
    for grid in task.grids:
        if grid.cells:
            yield from _anova_and_tukey(task, grid, grid.cells)
            yield Plots(_interactions(task, grid.cells))


def _terminal(task: TaskAnalysis) -> Iterator[Table]:
    yield _chosen_settings(task)
    yield from (_anova_and_tukey(task, grid, grid.cells)[0] for grid in task.grids if grid.cells)


def _chosen_settings(task: TaskAnalysis) -> Table:
    metric = task.question.metric
    on_val = task.validation_metric
    rows = []
    for method in (method for method in task.methods if method.is_tuned):
        among = f"{'search' if method.search else 'grid'} of {method.settings}"
        for setting, runs in _by_setting(method.headline).items():
            folds = list(dict.fromkeys(run.fold for run in runs))
            # A search may propose one trial twice.
            tried = [*{r.trial: r for r in method.runs if not r.fresh and r.fold in folds}.values()]
            val = mean_and_sd(task, _by_setting(tried).get(setting, []), "val", on_val, folds)
            test = mean_and_sd(task, runs, "test", metric, folds)
            if task.is_folded:
                setting += f" ({'folds' if len(folds) > 1 else 'fold'} {some(folds, 20)})"
            seeds = "fresh" if method.reseeded else "reused"
            rows.append([method.name, setting, among, seeds, val, test])
        if not method.headline:
            rows.append([method.name, "none yet", among, "", UNDEFINED, UNDEFINED])
    header = ["method", "setting", "among", "final seeds"]
    header += [f"val {task.question.name_of(on_val)}", f"test {task.question.name_of(metric)}"]
    title = "Settings chosen on validation"
    note = "The validation score decided the choice. The test score is that of the final seeds."
    return Table(title, header, rows, range(4), note, name="chosen-settings")


def _every_setting(task: TaskAnalysis, method: Method) -> Table:
    """Tabulate a method's grid, with one row per setting."""
    keys = list(method.runs[0].setting)
    rows = [
        Row([describe_value(runs[0].setting.get(key)) for key in keys], runs)
        for runs in _by_setting([run for run in method.runs if run.in_grid]).values()
    ]
    padding = [""] * (len(keys) - 1)
    rows += [replace(row, labels=[*row.labels, *padding]) for row in floor_rows(task)]
    on_val = task.validation_metric
    columns: Columns = {
        "n": ["" if r.is_floor else f"{count_finished(r.runs)} of {len(r.runs)}" for r in rows],
        f"val {task.question.name_of(on_val)}": column(task, rows, "val", on_val),
    }
    columns |= metric_columns(task, rows, headline_metrics(task.results))
    note = "The choice used validation only. The best of many test scores is too optimistic."
    return score_table("grid", f"Every setting of {method.name}", keys, rows, columns, note)


def _by_setting(runs: Sequence[Run]) -> dict[str, list[Run]]:
    return by_key((describe_setting(run.setting), run) for run in runs)


def _anova_and_tukey(task: TaskAnalysis, grid: Grid, cells: Cells) -> list[Table]:
    subject = f"test {task.question.name_of(task.question.metric)}"
    if any(grid.methods):
        subject += f" of {listed(grid.methods, 4)}"
    terms = [
        [
            t.name,
            f"{t.ss:.3g}",
            str(t.df),
            _ratio(t.F),
            p_value(t.p),
            _ratio(t.F_hc3),
            p_value(t.p_hc3),
        ]
        for t in grid.terms
    ]
    terms[-1][3:] = [""] * 4  # The residual has no test.
    pairs = [[c.factor, c.a, c.b, *estimate_cells(c)] for c in grid.contrasts]
    unit = "Seeds, each averaged over the folds," if task.is_folded else "Seeds"
    scope = f"{unit} are the replicates, so this holds for these test images only."
    return [
        Table(
            f"Type III ANOVA of {subject}",
            ["term", "SS", "df", "F", "p", "F (HC3)", "p (HC3)"],
            terms,
            note=f"{scope} {_note_on_spreads(cells)}",
            footer_rows=1,
            name="anova",
        ),
        Table(
            f"Tukey's test of {subject}",
            ["factor", "a", "b", "a minus b", "95% interval", "p"],
            pairs,
            (0, 1, 2),
            f"Equally weighted marginal means; intervals and p are adjusted by factor. {scope}",
            name="tukey",
        ),
    ]


def _ratio(value: float) -> str:
    return UNDEFINED if math.isnan(value) else f"{value:.2f}"


def _note_on_spreads(cells: Cells) -> str:
    if math.isnan(cells.variance):
        lack = "zero variance within the cells" if cells.df else "one run in each cell"
        return f"With {lack}, nothing can be tested."
    repeated = cells.count > 1
    sds = np.sqrt(cells.squares[repeated] / (cells.count[repeated] - 1))
    span = f"The cells' SDs run from {number(sds.min())} to {number(sds.max())}"
    if sds.max() > UNEQUAL_SPREADS * sds.min():
        return f"{span}, so rely on HC3: the plain F and Tukey's test assume equal spreads."
    return f"{span}; HC3 does not assume that they are equal."


def search_progress(task: TaskAnalysis) -> Iterator[Drawing]:
    metric = task.results.selected_by
    methods = [m for m in task.methods if any(run.proposal and run.val for run in m.runs)]
    if not methods or metric is None:
        return
    sign = task.question.sign(metric)
    shown = canvas.chosen_to_draw(methods, canvas.MOST_PANELS, task.results, lambda m: [m.name])
    y_label = f"validation {task.question.name_of(metric)}"
    figure, axes = canvas.panels([m.name for m in shown], "trials proposed", y_label)
    for ax, method in zip(axes, shown, strict=True):
        for fold in task.folds:
            runs = [run for run in method.runs if run.proposal and run.fold == fold]
            x = np.array([run.proposal for run in runs], float)
            scores = np.array([run.val.get(metric) for run in runs], float)
            done = np.array([run.state == "done" for run in runs], bool)
            best = sign * np.fmax.accumulate(np.where(done, sign * scores, np.nan))
            ax.plot(x[done], scores[done], ".", color=GREY)
            ax.plot(x[~done], scores[~done], "x", color=ORANGE, ms=3, mew=0.7)
            ax.step(x, best, where="post", color=BLUE)
        ax.locator_params("x", integer=True, min_n_ticks=1)
    canvas.gridlines(axes)
    axes[0].set_xlim(0.5, max(method.settings for method in shown) + 0.5)
    caption = (
        f"The line{', one per fold,' if task.is_folded else ''} is the best finished trial so "
        "far; dots are finished trials and crosses pruned ones. A line that still climbs at the "
        "end suggests a larger budget." + canvas.omission_note(len(shown), len(methods))
    )
    yield Drawing("search", "Best validation score against search budget", caption, figure)


def _interactions(task: TaskAnalysis, cells: Cells) -> Iterator[Drawing]:
    pairs = itertools.combinations(cells.levels, min(len(cells.levels), 2))
    for factors in itertools.islice(pairs, MOST_INTERACTIONS):
        yield _interaction(cells, factors, task.question.name_of(task.question.metric))


def _interaction(cells: Cells, factors: tuple[str, ...], metric: str) -> Drawing:
    """Plot the factor with more levels along the x axis, so that there are few lines."""
    means, variances = (values.reshape(len(values), -1) for values in cells.marginal(*factors))
    if means.shape[1] > means.shape[0]:
        factors, means, variances = factors[::-1], means.T, variances.T
    along = [label(level, 24) for level in cells.levels[factors[0]]]
    lines = [f"{factors[1]}={level}" for level in cells.levels[factors[1]]] if factors[1:] else [""]
    longest = LETTER * max(map(len, along))
    width = min(max(2.4, 0.4 * len(along)), 6)
    is_turned = longest * len(along) > width
    right = canvas.legend_width(lines) if len(lines) > 1 else 0.2
    margins = canvas.Margins(0.75, 0.5 + longest if is_turned else 0.5, right=right)
    figure, (ax,) = canvas.panels([""], factors[0], f"test {metric}", margins, (width, 1.9))
    handles = []
    for index, colour in enumerate(canvas.shades(len(lines))):
        x = np.arange(len(along)) + 0.2 * ((index + 0.5) / len(lines) - 0.5)
        error = np.nan_to_num(np.sqrt(variances[:, index]))
        handles.append(ax.errorbar(x, means[:, index], error, fmt="-o", color=colour))
    ax.set_xticks(range(len(along)), along, rotation=90 if is_turned else 0)
    title = f"Effect of {factors[0]}"
    caption = "Equally weighted means over any other factors, with one standard error."
    if len(lines) > 1:
        canvas.legend(figure, handles, lines)
        title = f"Interaction of {' and '.join(factors)}"
        caption += " Lines that are not parallel show an interaction."
    return Drawing("interaction", title, caption, figure)


def _anova_csv(analysis: Analysis) -> Rows:
    yield ["task", "term", "ss", "df", "F", "p", "F_hc3", "p_hc3", "methods"]
    for task in analysis.tasks:
        for grid in task.grids:
            yield from ([task.name, *astuple(t), "; ".join(grid.methods)] for t in grid.terms)


def _tukey_csv(analysis: Analysis) -> Rows:
    yield ["task", "factor", "a", "b", "diff", "p", "lo", "hi", "methods"]
    for task in analysis.tasks:
        for grid in task.grids:
            for c in grid.contrasts:
                methods = "; ".join(grid.methods)
                yield [task.name, c.factor, c.a, c.b, c.diff, c.p, c.lo, c.hi, methods]


def _methods(analysis: Analysis) -> Iterator[str]:
    if any(grid.cells for task in analysis.tasks for grid in task.grids):
        yield (
            "Grids were analysed by type III ANOVA with sum contrasts and seeds as replicates, "
            f"also with HC3 errors {cite('mackinnon1985')}, and their equally weighted marginal "
            f"means were compared by the honestly significant difference {cite('tukey1949')}; "
            "these results hold for the given test images only."
        )


TOPIC = Topic(
    title="Grids and searches",
    details=_details,
    terminal=_terminal,
    methods=_methods,
    csv={"anova": _anova_csv, "tukey": _tukey_csv},
)
