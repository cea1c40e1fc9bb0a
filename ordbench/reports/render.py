"""Renders a report's files."""

import base64
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from ordbench.reports.analysis.analysis import Analysis, analyse
from ordbench.reports.content import layout
from ordbench.reports.document import Figure, Section
from ordbench.reports.figures.writing import FigureWriter
from ordbench.reports.overview import FILE as OVERVIEW
from ordbench.reports.overview import Overview
from ordbench.reports.results import Results
from ordbench.reports.settings import Names
from ordbench.reports.tex.files import methods_files, table_files
from ordbench.reports.wording import one_line


@dataclass(frozen=True)
class Report:
    analysis: Analysis
    texts: dict[str, str]
    figures: Sequence[Figure]

    @property
    def files(self) -> dict[str, str | bytes]:
        """Each file's name and content. report.html is last, so it is saved after all others."""
        pdfs = {f"figures/{figure.name}.pdf": figure.pdf for figure in self.figures}
        svgs = {f"figures/{figure.name}.svg": figure.svg for figure in self.figures}
        return {**pdfs, **svgs, **self.texts}


def build_report(results: Results, with_figures: bool = True) -> Report:
    has_names = results.settings.names != Names()
    shown = analyse(results.with_display_names()) if has_names else None
    return render(analyse(results), with_figures, shown)


def render(analysis: Analysis, with_figures: bool = True, shown: Analysis | None = None) -> Report:
    """Write a report's files. `shown` is the same analysis under display names, if it has any."""
    shown = shown or analysis
    name = " on ".join(filter(None, (analysis.results.name, analysis.results.cohort)))
    sections = layout.for_a_page(shown, FigureWriter(with_figures))
    texts = layout.csv_files(analysis) | dict(analysis.results.more_files)
    texts |= table_files(layout.for_latex(shown, sections))
    texts |= methods_files(layout.methods_paragraphs(shown))
    texts |= {
        OVERVIEW: Overview.of(analysis).to_bytes().decode(),
        "report.md": markdown_page(name, sections),
        "report.html": html_page(name, sections),
    }
    blocks = (block for section in sections for block in section.leaves())
    return Report(analysis, texts, [block for block in blocks if isinstance(block, Figure)])


def html_page(name: str, sections: Sequence[Section]) -> str:
    return _fill("report.html", name, sections, autoescape=True)


def markdown_page(name: str, sections: Sequence[Section]) -> str:
    return _fill("report.md", name, sections, finalize=escape_markdown)


def _fill(template: str, name: str, sections: Sequence[Section], **escaping: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,
    )
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template(f"{template}.jinja").render(name=name, sections=sections)


def escape_markdown(value: object) -> str:
    """Escape text for Markdown. An underscore between letters is harmless, and stays legible."""
    special = r"[\\`*\[\]|~#$]|(?<![^\W_])_|_(?![^\W_])|^[-+](?![\d.])|(?<=:)/(?=/)"
    text = re.sub(special, r"\\\g<0>", one_line(str(value)))
    text = re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", text)  # It would start a numbered list.
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
