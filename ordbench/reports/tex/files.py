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


def table_files(sections: Sequence[Section]) -> dict[str, str]:
    """Write one file per table, and tables.tex with all of them."""
    files = dict(_tables(sections))
    all_in_one = "\n".join([_OPENING, *files.values(), "\\ordbenchend\n"])
    usage = "% In a document that loads booktabs: \\input this file, and \\ref{{tab:{}}}.\n"
    each = {f"{FOLDER}/{name}.tex": usage.format(name) + text for name, text in files.items()}
    return each | {"tables.tex": all_in_one}


def latex_tables(sections: Sequence[Section]) -> str:
    return table_files(sections)["tables.tex"]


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
    works = works_in(" ".join(paragraphs))
    keys = {work.cited: work.key for work in works}
    cited = "|".join(map(re.escape, keys)) or "(?!)"
    citation = re.compile(rf" \(((?:{cited})(?:; (?:{cited}))*)\)")

    def with_cites(paragraph: str) -> str:
        parts = citation.split(paragraph)  # Every second part is a list of citations.
        for index, part in enumerate(parts):
            if index % 2:
                parts[index] = rf"~\cite{{{','.join(keys[name] for name in part.split('; '))}}}"
            else:
                parts[index] = (" " if part.startswith(" ") else "") + escape(part)
        return "".join(parts)

    text = "\n\n".join(map(with_cites, paragraphs))
    return {
        "methods.tex": f"\\begin{{sloppypar}}\n{text}\n\\end{{sloppypar}}\n",
        "references.bib": "\n".join(map(_bibtex, works)),
    }


def _bibtex(work: Reference) -> str:
    kind, fields = work.fields()
    # BibTeX takes an accent for a letter only inside braces, and lowers a title's capitals.
    texts = {
        name: re.sub(r"(\\[^a-z]|\\[rvc])\{\w\}", r"{\g<0>}", escape(text))
        for name, text in fields.items()
    }
    texts["title"] = f"{{{texts['title']}}}"
    if "pages" in fields:
        texts["pages"] = fields["pages"].replace("–", "--")
    lines = "".join(f"  {name} = {{{text}}},\n" for name, text in texts.items())
    return f"@{kind}{{{work.key},\n{lines}}}\n"
