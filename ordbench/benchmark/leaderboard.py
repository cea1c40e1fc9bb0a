"""A track's leaderboard: its page in HTML and Markdown, its LaTeX tables and its CSV files."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from ordbench.bench.store.outputs import save_report_in
from ordbench.benchmark import results
from ordbench.benchmark.results import SHOWN_METRICS, TESTED_METRIC, MethodResult
from ordbench.benchmark.standings import Contestant, Standing, contestants, question_of, standings
from ordbench.benchmark.track import BASELINE, Track
from ordbench.errors import InputError, count
from ordbench.reports import render
from ordbench.reports.content.score_cells import MARKS, marks_note
from ordbench.reports.content.verdicts import ALL_RELATIONS
from ordbench.reports.csv_files import Rows, as_csv
from ordbench.reports.document import Block, Bullets, Section
from ordbench.reports.results import by_key
from ordbench.reports.tables import Cell, Table
from ordbench.reports.tex.files import table_file
from ordbench.reports.wording import estimate, interval, listed, number, p_value, signed
from ordbench.scoring.metrics import METRICS

RECORD = ".ordbench-leaderboard.json"
METRIC_NAMES = {"qwk": "kappa", "mae": "MAE", "accuracy": "accuracy", "nll": "NLL", "rps": "RPS"}
_MARKS_LEGEND = marks_note(question_of(TESTED_METRIC))
_LEGEND = (
    f"Means over the tasks, which weigh the same. {_MARKS_LEGEND} The methods that share a place "
    "cannot be told apart in kappa. The minutes are those of all trials, on one core or device."
)
_METHOD = (
    "Every method has the same backbone, images, epochs and number of search trials. Validation "
    "kappa chooses its settings and its epochs, and the winning setting is trained again on fresh "
    "seeds. A task's score is the mean over those seeds, and then over any folds.",
    "Each metric is scored under the rule that is best for it: the kappa rule for kappa, the "
    "median for MAE and the mode for accuracy. A head without probabilities keeps its own rule for "
    "the last two, and has no NLL or RPS. MAE is in ranks, so tasks with many ranks move its mean "
    "most.",
    f"A difference is a method's score minus that of {BASELINE} on the same files. Its 95% "
    "interval is a t interval over the tasks, so it covers the choice of tasks. Holm's correction "
    "is over the methods of one table, and intervals are not adjusted. Two methods are equivalent "
    "if the 90% interval lies within the margin, which only kappa and accuracy have.",
    f"Methods stand in the order of their difference from {BASELINE}. A new place begins at the "
    "first method that differs significantly from one in the place above, so it need not differ "
    "from its neighbour. Times come from each entrant's own machine, and leave out a frozen "
    "backbone's features.",
)


@dataclass(frozen=True)
class Leaderboard:
    """What `benchmark_table` returns."""

    track: Track = field(repr=False)
    rows: Sequence[Contestant] = field(repr=False)
    folder: str
    """Where its files are written."""

    @classmethod
    def of(
        cls,
        track: Track,
        published: Sequence[MethodResult],
        entries: Mapping[str, Sequence[MethodResult]],
        folder: str,
    ) -> Self:
        return cls(track, contestants(track, published, entries), folder)

    @cached_property
    def standings(self) -> dict[str, list[Standing]]:
        """By metric, the best first."""
        return {metric: standings(self.rows, metric) for metric in SHOWN_METRICS}

    @cached_property
    def files(self) -> dict[str, str]:
        title = f"The {self.track.name} track"
        sections = [self.opening, *self._details()]
        latex = (block for block in self.opening.blocks if isinstance(block, Table))
        return {
            "leaderboard.csv": as_csv(self._leaderboard_csv()),
            "scores.csv": as_csv(self._scores_csv()),
            "leaderboard.tex": "".join(map(table_file, latex)),
            "leaderboard.md": render.markdown_page(title, sections),
            "leaderboard.html": render.html_page(title, sections),
        }

    @cached_property
    def opening(self) -> Section:
        """The findings and the main tables."""
        tasks = self.track.ranked_tasks
        blocks: list[Block] = [f"{self.track.description} The tasks are {listed(list(tasks))}."]
        if sentences := list(self._findings()):
            blocks.append(Bullets(sentences))
        blocks += [table for table in (self._ranked(), self._unranked()) if table.rows]
        return Section("Leaderboard", blocks)

    def _findings(self) -> Iterator[str]:
        rows = [s for s in self.standings[TESTED_METRIC] if s.contestant.name != BASELINE]
        for standing in (s for s in rows if s.contestant.is_entered):
            yield _sentence(standing)
        by_verdict = by_key((s.verdict, s.contestant.name) for s in rows if s.place)
        for verdict, relation in ALL_RELATIONS.items():
            names = by_verdict[verdict] if verdict != "untested" else []
            if names or (verdict == "better" and any(s.place for s in rows)):
                verb = "are" if len(names) > 1 else "is"
                yield f"In kappa, {listed(names) or 'no method'} {verb} {relation} {BASELINE}."

    def _ranked(self) -> Table:
        rows = [
            [str(standing.place or ""), *self._cells(standing)]
            for standing in self.standings[TESTED_METRIC]
            if standing.contestant.is_complete
        ]
        title = f"Test scores on the {count(len(self.track.ranked_tasks), 'task')} of the track"
        note = f"{_LEGEND}{_other_files([row for row in self.rows if row.is_complete])}"
        header = ["place", *_header()]
        return Table(f"{title} {self.track.name}", header, rows, (0, 1), note, name="leaderboard")

    def _unranked(self) -> Table:
        partial = [s for s in self.standings[TESTED_METRIC] if not s.contestant.is_complete]
        rows = [[", ".join(s.contestant.results), *self._cells(s)] for s in partial]
        note = (
            f"Each method is compared with {BASELINE} on its own tasks, so its means are not "
            "comparable with other rows'. On a single task, the interval is over its folds, or "
            f"over its seeds and test groups. {_MARKS_LEGEND}"
            f"{_other_files([s.contestant for s in partial])}"
        )
        title = "Test scores on some of the tasks, without a place"
        return Table(title, ["tasks", *_header()], rows, (0, 1), note, name="leaderboard-partial")

    def _cells(self, standing: Standing) -> list[str | Cell]:
        row = standing.contestant
        kappa, *others = (
            Cell(number(s.mean), mark=MARKS.get(s.verdict, ""))
            for metric in SHOWN_METRICS
            for s in self.standings[metric]
            if s.contestant is row
        )
        return [_name(row), kappa, *_difference(standing), *others, f"{row.seconds / 60:,.1f}"]

    def _details(self) -> Iterator[Section]:
        for metric, name in METRIC_NAMES.items():
            tables = [self._differences(metric), self._by_task(metric)]
            yield Section(name[0].upper() + name[1:], tables, is_open=False)
        versions = by_key(
            (result.versions, row.name) for row in self.rows for result in row.results.values()
        )
        made = [f"{listed(list(dict.fromkeys(names)), 3)}: {v}" for v, names in versions.items()]
        yield Section("Methods", [*_METHOD, Bullets(made, "Trained with")], is_open=False)

    def _differences(self, metric: str) -> Table:
        rows: list[list[str | Cell]] = [
            [
                *(str(s.place or ""), _name(s.contestant), str(len(s.contestant.results))),
                *(number(s.mean), *_difference(s)),
                *("" if s.verdict == "baseline" else p_value(s.comparison.p_holm), s.verdict),
            ]
            for s in self.standings[metric]
            if not math.isnan(s.mean)
        ]
        header = ["place", "method", "tasks", "mean", *_header()[2:4], "Holm p", "verdict"]
        return Table(f"{METRICS[metric].description} {_arrow(metric)}", header, rows, (0, 1, 7))

    def _by_task(self, metric: str) -> Table:
        tasks = [t for t in self.track.tasks if any(t in row.results for row in self.rows)]
        rows = [
            [_name(s.contestant), *(_score(s.contestant, task, metric) for task in tasks)]
            for s in self.standings[metric]
        ]
        note = _other_files(self.rows).strip()
        return Table(f"Test {METRIC_NAMES[metric]} by task", ["method", *tasks], rows, note=note)

    def _leaderboard_csv(self) -> Rows:
        yield [
            *("metric", "method", "mean", "diff", "lo", "hi", "verdict", "tasks"),
            *("place", "p_holm", "seconds"),
        ]
        for metric, each in self.standings.items():
            for s in each:
                d = s.comparison.difference
                yield [
                    *(metric, s.contestant.name, s.mean, d.diff, d.lo, d.hi, s.verdict),
                    *(len(s.contestant.results), s.place, s.comparison.p_holm),
                    round(s.contestant.seconds, 1),
                ]

    def _scores_csv(self) -> Rows:
        yield ["task", "method", "metric", "mean", "diff", "fingerprint"]
        for row in self.rows:
            for metric in SHOWN_METRICS:
                for (task, result), gap in zip(row.results.items(), row.gaps(metric), strict=True):
                    yield [task, row.name, metric, result.mean(metric), gap, result.fingerprint]


def write_leaderboard(
    track: Track, entries: Sequence[Path], out: Path, overwrite: bool
) -> Leaderboard:
    """Write the leaderboard of the published results and of some entries' folders."""
    folders = {folder.resolve(): folder for folder in entries}
    have_own_names = len({path.name for path in folders}) == len(folders)
    entered = {
        path.name if have_own_names else str(given): results.of_entry(given, track)
        for path, given in folders.items()
    }
    published = results.published(track)
    if not (published or entered):
        raise InputError(
            f"the track {track.name} has no published results. Name an entry's folder."
        )
    board = Leaderboard.of(track, published, entered, str(out))
    save_report_in(out, board.files, overwrite, RECORD)
    return board


def _arrow(metric: str) -> str:
    return "↑" if question_of(metric).higher_is_better else "↓"


def _header() -> list[str]:
    kappa, *others = (f"{name} {_arrow(metric)}" for metric, name in METRIC_NAMES.items())
    return ["method", kappa, f"minus {BASELINE}", "95% interval", *others, "minutes"]


def _name(row: Contestant) -> Cell:
    return Cell(row.name, "best" if row.is_entered else None, "‡" if row.on_other_files else "")


def _difference(standing: Standing) -> list[str]:
    if standing.verdict == "baseline":
        return ["", ""]
    d = standing.comparison.difference
    return [signed(d.diff), interval(d.lo, d.hi)]


def _score(row: Contestant, task: str, metric: str) -> Cell:
    if task not in row.results:
        return Cell("")
    return Cell(
        number(row.results[task].mean(metric)), mark="‡" if task in row.on_other_files else ""
    )


def _other_files(rows: Sequence[Contestant]) -> str:
    if not (tasks := dict.fromkeys(task for row in rows for task in row.on_other_files)):
        return ""
    return (
        f" ‡ On other files of {listed(list(tasks))}, with its own {BASELINE}: compare its "
        "differences with other rows', and not its scores."
    )


def _sentence(standing: Standing) -> str:
    """State an entered method's result in kappa."""
    row, difference = standing.contestant, standing.comparison.difference
    if math.isnan(difference.diff):
        return f"{row.name} has no mean kappa, as some of its final runs have no score."
    tasks = "all tasks" if row.is_complete else listed(list(row.results))
    place = f" Its place is {standing.place}." if standing.place else ""
    return (
        f"On {tasks}, {row.name} is {ALL_RELATIONS[standing.verdict]} "
        f"{BASELINE} in kappa ({estimate(difference)}).{place}"
    )
