"""Analyses a task's grids as factorial designs. Searches and fresh seeds are left out."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from ordbench.reports.results import Label, Method, Question, Task, by_key
from ordbench.reports.stats.factorial import Cells, Contrast, EmptyCellError, Term, anova, tukey
from ordbench.settings import describe_value

METHOD = "method"


@dataclass(frozen=True)
class Grid:
    methods: Sequence[str]
    cells: Cells | None = None
    terms: Sequence[Term] = ()
    contrasts: Sequence[Contrast] = ()
    empty: str = ""
    """Names the empty cells, which leave nothing to analyse."""
    lost: int = 0
    """How many runs ended without a score. Each counts with the grid's worst one."""


def analyse_grids(task: Task, question: Question) -> list[Grid]:
    """Analyse each design. Methods with the same grid form one, with the method as a factor."""
    designs: dict[frozenset[tuple[str, frozenset[str]]], list[Method]] = defaultdict(list)
    seen = set()
    for method in task.factorial or task.methods:
        # Equal methods share their trials, which must not count twice.
        trials = tuple(run.trial for run in method.runs if run.trial) or method.name
        is_left_out = method.search or method.is_floor or trials in seen
        if not is_left_out and (levels := _varied_levels(method)):
            designs[frozenset((key, frozenset(v)) for key, v in levels.items())].append(method)
        seen.add(trials)
    return [_analyse(methods, task, question) for methods in designs.values()]


def _varied_levels(method: Method) -> dict[str, list[str]]:
    return {key: names for key, names in method.levels.items() if len(names) > 1}


def _analyse(methods: Sequence[Method], task: Task, question: Question) -> Grid:
    names = [method.name for method in methods]
    varied = _varied_levels(methods[0])
    by_cell: dict[tuple[str, ...], list[tuple[Label, float | None]]] = defaultdict(list)
    for method in methods:
        for run in (run for run in method.runs if run.in_grid and run.state != "missing"):
            levels = tuple(describe_value(run.setting.get(key)) for key in varied)
            cell = (method.name, *levels) if len(names) > 1 else levels
            by_cell[cell].append((run.seed, run.test.get(question.metric)))
    every = [score for runs in by_cell.values() for _, score in runs]
    defined = [score for score in every if score is not None]
    worst = (min if question.higher_is_better else max)(defined, default=0)
    by_seed = by_key(
        ((cell, seed), worst if score is None else score)
        for cell, runs in by_cell.items()
        if any(score is not None for _, score in runs)
        for seed, score in runs
    )
    # Folds share training images and differ in difficulty, so they are not replicates.
    scores = [(cell, fmean(v)) for (cell, _), v in by_seed.items() if len(v) == len(task.folds)]
    factors = {METHOD: names} | varied if len(names) > 1 else varied
    try:
        cells = Cells.of(_shortened(factors), scores)
    except EmptyCellError as error:
        return Grid(names, empty=str(error))
    contrasts = [contrast for factor in cells.levels for contrast in tukey(cells, factor)]
    return Grid(names, cells, anova(cells), contrasts, lost=len(every) - len(defined))


def _shortened(levels: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Shorten `head.link` to `link`, unless two factors would then have the same name."""
    sections = ("head", "train", "backbone", "data")
    short = {key: key.split(".", 1)[-1] if key.split(".")[0] in sections else key for key in levels}
    uses = Counter(short.values())
    return {short[key] if uses[short[key]] == 1 else key: names for key, names in levels.items()}
