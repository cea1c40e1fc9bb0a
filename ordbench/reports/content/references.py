"""Reads the package's references.bib, and cites its works by author and year."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.resources import files

_ENTRY = re.compile(r"^@(\w+)\{(\w+),\n(.*?)^\}", re.MULTILINE | re.DOTALL)
_FIELD = re.compile(r"(\w+) = \{([^{}]*)\}")


@dataclass(frozen=True)
class Reference:
    kind: str
    """Its kind of BibTeX entry, such as `article`."""
    key: str
    fields: Mapping[str, str]

    @property
    def label(self) -> str:
        """How a text cites it: "Holm, 1979", "Cochran and Cox, 1957" or "Lu et al., 2022"."""
        surnames = [author.partition(",")[0] for author in self._authors]
        names = f"{surnames[0]} et al." if len(surnames) > 2 else " and ".join(surnames)
        return f"{names}, {self.fields['year']}"

    @property
    def in_full(self) -> str:
        """Its line in a list of references."""
        *others, last = self._authors
        authors = f"{', '.join(others)} and {last}" if others else last
        sentences = [f"{authors} ({self.fields['year']})", self.fields["title"], self._venue]
        return " ".join(text if text.endswith("?") else f"{text}." for text in sentences if text)

    @property
    def _authors(self) -> list[str]:
        return self.fields["author"].split(" and ")

    @property
    def _venue(self) -> str:
        fields = self.fields
        venue = fields.get("journal") or fields.get("booktitle") or fields.get("publisher", "")
        if "volume" in fields:
            venue += f" {fields['volume']}"
        if "number" in fields:
            venue += f"({fields['number']})"
        if "pages" in fields:
            venue += f", {fields['pages'].replace('--', '–')}"
        return venue


def _read(bibliography: str) -> Iterator[Reference]:
    for kind, key, body in _ENTRY.findall(bibliography):
        yield Reference(kind, key, dict(_FIELD.findall(" ".join(body.split()))))


BIBLIOGRAPHY = files("ordbench").joinpath("references.bib").read_text("utf-8")
REFERENCES = {work.key: work for work in _read(BIBLIOGRAPHY)}


def cite(*keys: str) -> str:
    return f"({'; '.join(REFERENCES[key].label for key in keys)})"


def works_in(text: str) -> list[Reference]:
    """List the works that a text cites, in alphabetical order."""
    cited = (work for work in REFERENCES.values() if work.label in text)
    return sorted(cited, key=lambda work: work.in_full)


def cited_in(text: str) -> list[str]:
    """Write the list of references for a text."""
    return [work.in_full for work in works_in(text)]
