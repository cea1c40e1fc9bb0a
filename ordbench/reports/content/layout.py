"""What a report says, in which order."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.content import (
    data_set_findings,
    decoder_findings,
    fairness_text,
    findings,
    focus_findings,
    methods_text,
    score_tables,
    significance_tables,
    subgroup_text,
)
from ordbench.reports.content.recipes import settings_in_full
from ordbench.reports.content.references import cited_in
from ordbench.reports.document import Block, Bullets, Figure, Section
from ordbench.reports.figures import comparisons, data_sets, latent, runs
from ordbench.reports.figures.canvas import FigureWriter
from ordbench.reports.results import Results
from ordbench.reports.tables import Table
from ordbench.reports.wording import slug

FINDINGS, ALL_TASKS, METHODS = "Findings", "All tasks", "Methods"
MOST_NAMED_COMPARISONS = 12
LONG_TABLE = 30
"""A table with more rows than this starts folded away."""


def sections(analysis: Analysis, writer: FigureWriter) -> list[Section]:
    """Put the main table and the forest plot first, and fold the detail away."""
    several = len(analysis.tasks) > 1
    shortest_first = (data_sets.means, data_sets.forest, comparisons.differences)
    forests = [figure for draw in shortest_first for figure in writer(draw(analysis))]
    first = Section("", [score_tables.main(analysis), *forests[:1]], is_a_row=True)
    # Each warning's first sentence stands above the table, and its details stand below.
    groups = _warnings(analysis)
    opening = [*_urgent([group[0] for group in groups]), first]
    opening += _urgent([sentence for group in groups for sentence in group[1:]])
    return [
        Section(FINDINGS, [*opening, *_findings(analysis)]),
        *([_across_tasks(analysis, writer, forests[1:])] if several else []),
        *(_task(task, analysis, writer, is_open=not several) for task in _detailed(analysis)),
        _methods(analysis),
    ]


def finding_sentences(analysis: Analysis) -> list[str]:
    """List the warnings and findings as plain sentences, for MLflow."""
    sentences = [sentence for group in _warnings(analysis) for sentence in group]
    for block in _findings(analysis):
        if isinstance(block, Bullets):
            sentences += [f"{block.title}: {item}".removeprefix(": ") for item in block.items]
        else:
            sentences.append(str(block))
    return sentences


def for_a_terminal(analysis: Analysis) -> list[Section]:
    """Lay out a short report, with the findings last so that they stay on the screen."""
    tasks = []
    for task in _detailed(analysis):
        tables = [
            score_tables.headline(task, analysis.results, with_cost=False),
            *(t for t in significance_tables.differences(task) if len(t.rows) <= LONG_TABLE),
            *([fairness_text.table(task.differences)] if task.differences else []),
            *score_tables.chosen_settings(task, analysis.results),
            *(significance_tables.variance_analysis(g, task)[0] for g in task.grids if g.cells),
            *(subgroup_text.tables(task, found)[0] for found in task.subgroups),
        ]
        tasks.append(Section(task.name, [*task.data, *tables, *_bullets(findings.notes(task))]))
    overall = [
        *([] if tasks else score_tables.overview(analysis)),
        *significance_tables.pooled(analysis),
    ]
    tasks += [Section(ALL_TASKS, overall)] if overall else []
    warnings = _urgent([sentence for group in _warnings(analysis) for sentence in group])
    return [*tasks, Section(FINDINGS, [*warnings, *_findings(analysis)])]


def _detailed(analysis: Analysis) -> Sequence[TaskAnalysis]:
    """Select the tasks that get a section: none, if each would only repeat a table's column."""
    is_bare = all(
        len(task.seeds) == len(task.folds) == 1 and not (task.data or task.grids)
        for task in analysis.tasks
    )
    return [] if is_bare and analysis.ranking else analysis.tasks


def _warnings(analysis: Analysis) -> list[list[str]]:
    """Collect the sentences of each warning."""
    groups = [
        list(findings.unfinished(analysis)),
        list(decoder_findings.redecoding(analysis)),
        list(decoder_findings.confounding(analysis)),
        *([caveat] for caveat in analysis.results.caveats),
    ]
    return [group for group in groups if group]


def _urgent(sentences: Sequence[str]) -> list[Block]:
    return [Bullets(sentences, urgent=True)] if sentences else []


def _findings(analysis: Analysis) -> list[Block]:
    focus = f"{analysis.results.question.focus} against its rivals"
    of_focus = _bullets(focus_findings.sentences(analysis), focus)
    blocks: list[Block] = [
        " ".join(findings.scope(analysis)),
        *of_focus,
        *_bullets(data_set_findings.sentences(analysis), "Over all tasks" if of_focus else ""),
    ]
    of_subgroups: list[Block] = []
    for task in analysis.tasks:
        title = f"Subgroups of {task.name}" if len(analysis.tasks) > 1 else "Subgroups"
        of_subgroups += _bullets(subgroup_text.findings(task), title)
    if not _detailed(analysis):
        return [*blocks, "Within a task there is no test, as that needs two seeds."]
    if _is_large(analysis):
        return [
            *blocks,
            Bullets([*map(findings.in_brief, analysis.tasks)], "By task"),
            *of_subgroups,
        ]
    for task in analysis.tasks:
        title = task.name if len(analysis.tasks) > 1 else "All methods" if of_focus else ""
        blocks += _bullets(findings.of_task(task, analysis.results.selected_by), title)
    return [*blocks, *of_subgroups]


def _is_large(analysis: Analysis) -> bool:
    """Decide whether the opening has one line per task, with the findings in each section."""
    comparisons = sum(len(task.comparisons) for task in analysis.tasks)
    return len(analysis.tasks) > 1 and comparisons > MOST_NAMED_COMPARISONS


def _across_tasks(analysis: Analysis, writer: FigureWriter, figures: Sequence[Figure]) -> Section:
    blocks: list[Block] = [
        *_named("all-tasks", score_tables.overview(analysis)),
        *_named("pooled", significance_tables.pooled(analysis)),
        *figures,
        *writer(data_sets.learning_curves(analysis)),
        *writer(comparisons.critical_difference(analysis)),
    ]
    if analysis.ranking and analysis.ranking.pairs:
        blocks += _named("wilcoxon", [significance_tables.post_hoc(analysis.ranking)])
    return Section(ALL_TASKS, blocks, is_open=False)


def _task(task: TaskAnalysis, analysis: Analysis, writer: FigureWriter, is_open: bool) -> Section:
    results = analysis.results
    draw = partial(writer, task=task.key or task.name)

    def named(kind: str, tables: Sequence[Table]) -> list[Block]:
        return _named(f"{slug(task.key or task.name) or 'task'}-{kind}", tables)

    grids: list[Block] = []
    for grid in task.grids:
        tables = significance_tables.variance_analysis(grid, task)
        grids += [*named("anova", tables[:1]), *named("tukey", tables[1:])]
        grids += draw(comparisons.interactions(task, grid))
    details: dict[str, Sequence[Block]] = {
        "What more seeds would detect": named("power", significance_tables.planning(task)),
        "Grids and searches": [
            *named("chosen-settings", score_tables.chosen_settings(task, results)),
            *draw(comparisons.search(task, results.selected_by)),
            *named("grid", score_tables.factorial(task, results)),
            *grids,
        ],
        "Other metrics, decoders and ensembles": [
            *named("more-scores", score_tables.other_scores(task, results)),
            *named("best-decoders", score_tables.under_best_rules(task)),
            *named("decoders", score_tables.decoders(task)),
        ],
        "Training and errors": [
            *draw(runs.learning(task, results.selected_by)),
            *draw(runs.confusion(task)),
        ],
        "Uncertainty": [
            *draw(runs.calibration(task)),
            *named("calibration", score_tables.temperature_scaling(task)),
            *draw(runs.risk(task)),
            *named("error-detection", score_tables.error_detection(task)),
            *named("rank-intervals", score_tables.rank_intervals(task)),
        ],
        "The latent axis": [
            *draw(latent.likelihood(task)),
            *draw(latent.latent_means(task)),
            *draw(latent.samples(task)),
        ],
    }
    subgroups: list[Block] = []
    for found in task.subgroups:
        tables, by = subgroup_text.tables(task, found), f"by-{slug(found.column) or 'column'}"
        subgroups += [*named(by, tables[:1]), *named(f"gaps-{by}", tables[1:])]
    recipes = _bullets(settings_in_full(task), "Settings of the final runs")
    blocks: list[Block] = [
        *task.data,
        *_bullets(findings.of_task(task, results.selected_by) if _is_large(analysis) else []),
        *named("scores", [score_tables.headline(task, results)]),
        *named("differences", significance_tables.differences(task)),
        *subgroups,
        *named("fairness", [fairness_text.table(task.differences)] if task.differences else []),
        *_all_alike(task, results),
        *_bullets(findings.notes(task), "Notes"),
        *(Section(title, parts, is_open=False) for title, parts in details.items() if parts),
        *([Section("What was trained", recipes, is_open=False)] if recipes else []),
    ]
    return Section(task.name, blocks, is_open)


def _all_alike(task: TaskAnalysis, results: Results) -> list[Block]:
    is_known = results.selected_by is not None and task.contenders[1:] and not task.differences
    return [Bullets([fairness_text.ALIKE], fairness_text.TITLE)] if is_known else []


def _methods(analysis: Analysis) -> Section:
    text = methods_text.paragraphs(analysis)
    provenance = [f"{name}: {value}" for name, value in analysis.results.provenance.items()]
    provenance.append("Every run's scores are in runs.csv.")
    references = _bullets(cited_in(" ".join(text)), "References")
    return Section(METHODS, [*text, *references, Bullets(provenance, "Provenance")], is_open=False)


def _bullets(items: Iterable[str], title: str = "") -> list[Block]:
    return [Bullets(listed, title)] if (listed := list(items)) else []


def _named(name: str, tables: Sequence[Table]) -> list[Block]:
    """Give tables their file's name. The LaTeX writer numbers those that share one."""
    return [_folded_if_long(replace(table, name=name)) for table in tables]


def _folded_if_long(table: Table) -> Block:
    rows = len(table.rows)
    return Section(f"{table.title} ({rows:,} rows)", [table], False) if rows > LONG_TABLE else table
