"""Rebuild the benchmark's tables and figures from the committed scores.

python -m perf.findings
"""

from pathlib import Path

from ordbench.files import write_atomically
from ordbench.reports.document import Figure, Section
from ordbench.reports.render import markdown_page
from perf.findings import FOLDER, questions
from perf.findings.tracks import Track

UNDER_TRAINED = (
    "The heads on frozen features were under-trained, so a verdict on them describes these runs "
    "and names no winner. The findings say why."
)


def files(folder: Path) -> dict[str, bytes]:
    """Make tables.md and its figures from the tracks in `folder`."""
    frozen, tenth, scratch = (Track.read(folder / name) for name in ("frozen", "tenth", "scratch"))
    sections = [
        Section("Before you read them", [UNDER_TRAINED]),
        questions.one_decoder(frozen),
        questions.decoders(frozen),
        questions.less_data(frozen, tenth),
        questions.many_ranks(frozen),
        questions.calibration(frozen),
        questions.chosen_on_validation(frozen),
        questions.end_to_end(scratch, frozen),
    ]
    figures = [block for s in sections for block in s.leaves() if isinstance(block, Figure)]
    page = markdown_page("The benchmark's tables", sections)
    return {"tables.md": page.encode()} | {f"figures/{f.name}.svg": f.svg for f in figures}


if __name__ == "__main__":
    for name, content in files(FOLDER).items():
        write_atomically(FOLDER / name, content)
