"""The LaTeX files of a report."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ordbench.reports.content.references import Reference, works_in
from ordbench.reports.document import Section
from ordbench.reports.tables import Table
from ordbench.reports.tex.escaping import escape
from ordbench.reports.tex.floats import floats

FOLDER = "tables"
_ACCENT = re.compile(r"(\\[^a-z]|\\[rvc])\{\w\}")
_OPENING = r"""% Compiles by itself, or goes by \input into a document that loads booktabs.
\ifdefined\section
  \def\ordbenchend{}
\else
  \documentclass{article}
  \usepackage[paperwidth=28cm, paperheight=30cm, margin=1.5cm]{geometry}
  \usepackage{booktabs}
  \def\ordbenchend{\end{document}}
  \begin{document}
\fi
"""
_USAGE = "% In a document that loads booktabs: \\input this file, and \\ref{{tab:{}}}.\n"


def table_file(table: Table) -> str:
    return _USAGE.format(table.name) + floats(table, table.title, table.name)


def table_files(sections: Sequence[Section]) -> dict[str, str]:
    """Write one file per table, and tables.tex with all of them."""
    files = dict(_tables(sections))
    all_in_one = "\n".join([_OPENING, *files.values(), "\\ordbenchend\n"])
    each = {f"{FOLDER}/{name}.tex": _USAGE.format(name) + text for name, text in files.items()}
    return each | {"tables.tex": all_in_one}


def _tables(sections: Sequence[Section]) -> Iterator[tuple[str, str]]:
    seen: Counter[str] = Counter()
    for index, section in enumerate(sections):
        for table in (block for block in section.leaves() if isinstance(block, Table)):
            stem = name = table.name or "table"
            while name in seen:
                seen[stem] += 1
                name = f"{stem}-{seen[stem]}"
            seen[name] += 1
            caption = f"{section.title}: {table.title}" if index else table.title
            yield name, floats(table, caption, name)


def methods_files(paragraphs: Sequence[str]) -> dict[str, str]:
    """Write the methods paragraphs with \\cite, and the BibTeX entries that they cite."""
    text = "\n\n".join(map(_with_cite_commands, paragraphs))
    return {
        "methods.tex": f"\\begin{{sloppypar}}\n{text}\n\\end{{sloppypar}}\n",
        "references.bib": "\n".join(map(_bibtex, works_in(" ".join(paragraphs)))),
    }


def _with_cite_commands(paragraph: str) -> str:
    """Escape a paragraph, and turn a citation such as " (Holm, 1979)" into a command."""
    keys = {escape(work.label): work.key for work in works_in(paragraph)}

    def as_command(brackets: re.Match[str]) -> str:
        labels = brackets[1].split("; ")
        if not all(label in keys for label in labels):
            return brackets[0]
        return rf"~\cite{{{','.join(keys[label] for label in labels)}}}"

    return re.sub(r" \(([^()]*)\)", as_command, escape(paragraph))


def _bibtex(work: Reference) -> str:
    # BibTeX takes an accent for a letter only inside braces, and lowers a title's capitals.
    texts = {
        name: text if name == "pages" else _ACCENT.sub(r"{\g<0>}", escape(text))
        for name, text in work.fields.items()
    }
    texts["title"] = f"{{{texts['title']}}}"
    lines = "".join(f"  {name} = {{{text}}},\n" for name, text in texts.items())
    return f"@{work.kind}{{{work.key},\n{lines}}}\n"
