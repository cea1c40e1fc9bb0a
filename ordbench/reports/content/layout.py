"""Lists a report's topics, and puts their parts in order for the page and for a terminal."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ordbench.reports.analysis.analysis import Analysis, TaskAnalysis
from ordbench.reports.content import decoder_findings, methods_text
from ordbench.reports.content.references import cited_in
from ordbench.reports.content.topic import Part, Topic
from ordbench.reports.content.topics import (
    data_shares,
    differences,
    errors,
    fairness,
    focus,
    grids,
    latent,
    notes,
    other_scores,
    pooled,
    power,
    ranking,
    referral,
    scores,
    subgroups,
    task_findings,
    training,
    uncertainty,
)
from ordbench.reports.csv_files import Rows, as_csv
from ordbench.reports.document import Block, Bullets, Section
from ordbench.reports.figures.writing import FigureWriter, Plots
from ordbench.reports.tables import LONG_TABLE, Table
from ordbench.reports.wording import slug

TOPICS = (
    scores.TOPIC,
    differences.TOPIC,
    fairness.TOPIC,
    power.TOPIC,
    grids.TOPIC,
    focus.TOPIC,
    pooled.TOPIC,
    data_shares.TOPIC,
    ranking.TOPIC,
    task_findings.TOPIC,
    referral.TOPIC,
    subgroups.TOPIC,
    notes.TOPIC,
    other_scores.TOPIC,
    training.TOPIC,
    errors.TOPIC,
    uncertainty.TOPIC,
    latent.TOPIC,
    training.SETTINGS_TOPIC,
)
"""Each place in the report shows the topics' parts in this order."""
FINDINGS, ALL_TASKS, METHODS = "Findings", "All tasks", "Methods"


def for_a_page(analysis: Analysis, writer: FigureWriter) -> list[Section]:
    """Put the main table, the forest plot and the findings first, and fold the detail away."""
    sections = [_opening(analysis, writer)]
    if len(analysis.tasks) > 1:
        parts = (part for topic in _topics(analysis) for part in topic.across_tasks(analysis))
        sections.append(Section(ALL_TASKS, list(_blocks(parts, writer)), is_open=False))
    if task_findings.has_task_sections(analysis):
        sections += [_task(task, analysis, writer) for task in analysis.tasks]
    return [*sections, _methods(analysis)]


def for_latex(analysis: Analysis, page: Sequence[Section]) -> list[Section]:
    """Add the full table of a single task, which on the page would repeat the main table."""
    task, *others = analysis.tasks
    if others:
        return list(page)
    full = _named(scores.in_full(task), task.key or task.name)
    return [*page, Section(task.name, [full])]


def for_a_terminal(analysis: Analysis) -> list[Section]:
    """Lay out a short report, with the findings last so that they stay on the screen."""
    sections = []
    overall = [pooled.table(analysis)]
    if task_findings.has_task_sections(analysis):
        for task in analysis.tasks:
            parts = (part for topic in _topics(analysis) for part in topic.terminal(task))
            sections.append(Section(task.name, [*task.data, *_not_empty(parts)]))
    else:
        overall = [*scores.by_task(analysis), *overall]
    if tables := _not_empty(overall):
        sections.append(Section(ALL_TASKS, tables))
    warnings = Bullets([text for warning in _warnings(analysis) for text in warning], urgent=True)
    return [*sections, Section(FINDINGS, _not_empty([warnings, *_findings(analysis)]))]


def finding_sentences(analysis: Analysis) -> list[str]:
    """List the warnings and findings as plain sentences, for MLflow.

    It shows only the first line, so how the methods are judged comes last.
    """
    sentences = [text for warning in _warnings(analysis) for text in warning]
    topics = sorted(_topics(analysis), key=lambda topic: topic is scores.TOPIC)
    for block in (block for topic in topics for block in topic.findings(analysis)):
        if isinstance(block, Bullets):
            sentences += [f"{block.title}: {item}".removeprefix(": ") for item in block.items]
        else:
            sentences.append(block)
    return sentences


def methods_paragraphs(analysis: Analysis) -> list[str]:
    """Write the methods section, whose last paragraph ends with the topics' own sentences."""
    *first, last = methods_text.paragraphs(analysis)
    more = (sentence for topic in _topics(analysis) for sentence in topic.methods(analysis))
    return [*first, " ".join([last, *more])]


def csv_files(analysis: Analysis) -> dict[str, str]:
    """Return the text of each CSV file by its name."""
    tables = (table for topic in _topics(analysis) for table in topic.csv.items())
    return {f"{name}.csv": as_csv(rows(analysis)) for name, rows in tables}


def csv_tables() -> dict[str, Callable[[Analysis], Rows]]:
    """Collect the CSV tables of all topics, whether they apply to a report or not."""
    return {name: rows for topic in TOPICS for name, rows in topic.csv.items()}


def _topics(analysis: Analysis) -> list[Topic]:
    return [topic for topic in TOPICS if topic.applies(analysis)]


def _findings(analysis: Analysis) -> list[str | Bullets]:
    return [block for topic in _topics(analysis) for block in topic.findings(analysis)]


def _warnings(analysis: Analysis) -> list[list[str]]:
    """Collect the sentences of each warning."""
    warnings = [
        list(notes.unfinished(analysis)),
        list(decoder_findings.redecoding(analysis)),
        list(decoder_findings.confounding(analysis)),
        *([caveat] for caveat in analysis.results.caveats),
    ]
    return [warning for warning in warnings if warning]


def _opening(analysis: Analysis, writer: FigureWriter) -> Section:
    """Put each warning's first sentence above the main table, and its other sentences below."""
    warnings = _warnings(analysis)
    forest = writer(pooled.forest_plots(analysis)[0])
    findings = Section("", _not_empty(_findings(analysis)))
    confusion = errors.confusion_table(analysis.tasks[0]) if len(analysis.tasks) == 1 else ()
    blocks: list[Block] = [
        Bullets([warning[0] for warning in warnings], urgent=True),
        Section("", [scores.main_table(analysis), *forest], is_a_row=True),
        Bullets([text for warning in warnings for text in warning[1:]], urgent=True),
        Section("", [findings, *confusion], is_a_row=True),
    ]
    return Section(FINDINGS, _not_empty(blocks))


def _task(task: TaskAnalysis, analysis: Analysis, writer: FigureWriter) -> Section:
    topics = _topics(analysis)
    key = task.key or task.name
    parts: list[Part] = [*task.data]
    if task_findings.opens_in_brief(analysis):
        parts.append(Bullets(list(task_findings.in_full(task))))
    parts += [part for topic in topics for part in topic.tables(task)]
    parts += [part for topic in topics for part in topic.notes(task)]
    blocks = list(_blocks(parts, writer, key))
    for topic in topics:
        if details := list(_blocks(topic.details(task), writer, key)):
            blocks.append(Section(topic.title, details, is_open=False))
    return Section(task.name, blocks, is_open=len(analysis.tasks) == 1)


def _methods(analysis: Analysis) -> Section:
    text = methods_paragraphs(analysis)
    provenance = [f"{name}: {value}" for name, value in analysis.results.provenance.items()]
    provenance.append("Every run's scores are in runs.csv.")
    references = Bullets(cited_in(" ".join(text)), "References")
    blocks: list[Block] = [*text, references, Bullets(provenance, "Provenance")]
    return Section(METHODS, _not_empty(blocks), is_open=False)


def _blocks(
    parts: Iterable[Part], writer: FigureWriter, task: str | None = None
) -> Iterator[Block]:
    """Draw the figures, name the files after their task, and fold long tables away."""
    for part in parts:
        if isinstance(part, Plots):
            yield from writer(part, task or "")
        elif isinstance(part, Table) and part.rows:
            table = part if task is None else _named(part, task)
            if len(table.rows) > LONG_TABLE:
                yield Section(f"{table.title} ({len(table.rows):,} rows)", [table], is_open=False)
            else:
                yield table
        else:
            yield from _not_empty([part])


def _named(table: Table, task: str) -> Table:
    return replace(table, name=f"{slug(task) or 'task'}-{table.name}")


def _not_empty(blocks: Iterable[Block]) -> Sequence[Block]:
    """Leave out the lists without items and the tables without rows."""
    return [
        block
        for block in blocks
        if not (isinstance(block, Bullets) and not block.items)
        and not (isinstance(block, Table) and not block.rows)
    ]
