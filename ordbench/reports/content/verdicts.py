"""The words, the table and the CSV columns of comparisons, on one task or over data sets."""

from collections.abc import Mapping, Sequence
from typing import Any

from ordbench.reports.analysis.analysis import TaskAnalysis
from ordbench.reports.analysis.comparison import Comparison
from ordbench.reports.tables import UNDEFINED, Table
from ordbench.reports.wording import MOST_NAMES, estimate_cells, listed, p_value, signed

RELATIONS = {"better": "better than", "worse": "worse than", "equivalent": "equivalent to"}
TESTED_RELATIONS = RELATIONS | {"inconclusive": "too close to tell from"}
ALL_RELATIONS = TESTED_RELATIONS | {"identical": "identical to", "untested": "not tested against"}
SHARED_DECODER_COLUMNS = [
    f"{name}_shared_decoder" for name in ("verdict", "diff", "lo", "hi", "p_holm")
]


def decoder_caveat(c: Comparison) -> str:
    """Return the words to put after a verdict that rests on the decoder, or else nothing."""
    return ", but not with one decoder for both" if c.rests_on_decoder else ""


def caveat_if_decided(c: Comparison) -> str:
    return "" if c.verdict == "inconclusive" else decoder_caveat(c)


def row_name(c: Comparison, task: TaskAnalysis) -> str:
    return f"{c.a} minus {c.b}" if task.question.pairs == "all" else c.a


def named_pairs(pairs: Sequence[Comparison], task: TaskAnalysis, with_baseline: bool = True) -> str:
    """Name some of a task's comparisons in a sentence, or count them if they are many."""
    if task.question.pairs == "baseline":
        names = listed([c.a for c in pairs], MOST_NAMES)
        return f"{names} against {pairs[0].b}" if with_baseline else names
    if len(pairs) > MOST_NAMES // 2:
        part = "all" if len(pairs) == len(task.comparisons) else f"{len(pairs):,} of the"
        return f"{part} {len(task.comparisons):,} pairs"
    return listed([f"{c.a} against {c.b}" for c in pairs])


def verdict_table(
    name: str,
    title: str,
    unit: str,
    family: Mapping[str, Comparison],
    note: str,
    task: TaskAnalysis,
) -> Table:
    """Tabulate a Holm family, given by the names of its rows. `unit` says what was paired."""
    header = ["method", unit, "difference", "95% interval", "p", "Holm p", "verdict"]
    rows = [
        [label, str(c.pairs), *estimate_cells(c.difference), p_value(c.p_holm), c.shown_verdict]
        for label, c in family.items()
    ]
    if len(family) > 1:
        note += " Holm p is adjusted for several comparisons; intervals are not."
    if any(c.is_confounded for c in family.values()):
        header.append("with one decoder")
        for row, c in zip(rows, family.values(), strict=True):
            again = c.shared
            cell = again and f"{again.shown_verdict} ({signed(again.difference.diff)})"
            row.append(cell or UNDEFINED)
        rule = task.best_rule(task.question.metric)
        note += f" The decoders differ, so the test is repeated with the {rule} rule for both."
    return Table(title, header, rows, (0, *range(6, len(header))), note.strip(), name=name)


def shared_decoder_cells(c: Comparison) -> list[Any]:
    if (again := c.shared) is None:
        return [None] * len(SHARED_DECODER_COLUMNS)
    d = again.difference
    return [again.verdict, d.diff, d.lo, d.hi, again.p_holm]


def csv_note(c: Comparison) -> str:
    notes = [c.note]
    if c.is_of_fitted_models:
        notes.append("holds for these fitted models only")
    if c.rests_on_decoder and c.only_decoder_differs:
        notes.append("the gap is the decoder's")
    elif c.rests_on_decoder:
        notes.append("the decoder decides the verdict")
    return "; ".join(filter(None, notes))
