"""A report's files."""

import re
from dataclasses import dataclass

import jinja2

from ordbench.reports.comparison import compare_to_baseline
from ordbench.reports.csv_files import pairwise_csv, runs_csv, summary_csv
from ordbench.reports.results import Results
from ordbench.reports.tables import Section, method_paragraphs, task_section


@dataclass(frozen=True)
class Report:
    sections: list[Section]
    files: dict[str, str]
    """Each file's name and content."""


def build_report(results: Results) -> Report:
    comparisons = {
        task.name: compare_to_baseline(task, results.baseline, results.metric)
        for task in results.tasks
    }
    sections = [task_section(results, task, comparisons[task.name]) for task in results.tasks]
    page = {"name": results.name, "sections": sections, "method": method_paragraphs(results)}
    files = {
        "runs.csv": runs_csv(results),
        "summary.csv": summary_csv(results),
        "pairwise.csv": pairwise_csv(results.metric, comparisons),
        "report.md": _template("report.md", finalize=_escape_markdown).render(page),
        "report.html": _template("report.html", autoescape=True).render(page),
    }
    return Report(sections, files)


def _template(name: str, **escaping: object) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,  # type: ignore[arg-type]
    )
    return environment.get_template(f"{name}.jinja")


def _escape_markdown(value: object) -> str:
    """An underscore between letters means nothing to Markdown, so that one is left legible."""
    text = " ".join(str(value).split())
    text = re.sub(r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+](?= )", r"\\\g<0>", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
