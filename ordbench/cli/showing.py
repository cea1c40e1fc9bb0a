"""How each command's progress and result look in a terminal."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from rich import progress as bars
from rich.filesize import decimal

from ordbench.bench.running.progress import Observer, Progress, time_left
from ordbench.cli.terminal import complain, console, progress_bar, say, show_section, show_table
from ordbench.errors import count, some
from ordbench.reports.tables import Table

if TYPE_CHECKING:
    from ordbench.bench.results.report import Report
    from ordbench.bench.running.costs import SweepPreview
    from ordbench.bench.store import Failure, Placed, Result
    from ordbench.bench.store.cleaning import UnusedFile
    from ordbench.bench.store.status import Status
    from ordbench.bench.trial import Trial
    from ordbench.benchmark.leaderboard import Leaderboard
    from ordbench.data.manifest import Dataset

MOST_LISTED = 20


class TerminalObserver(Observer):
    """Adds progress bars, and prints a data set's audit and a report's findings in full."""

    def __init__(self, with_bar: bool = False, with_report: bool = True) -> None:
        self._with_report = with_report
        columns = (bars.SpinnerColumn(), bars.BarColumn(), bars.TextColumn("{task.description}"))
        hidden = not (with_bar and console().is_terminal)
        self.bar = bars.Progress(*columns, console=console(), transient=True, disable=hidden)
        self._task = self.bar.add_task("starting", total=1)

    def note(self, text: str) -> None:
        say(text)

    def counting(self, title: str, total: int) -> AbstractContextManager[Callable[[], None]]:
        return progress_bar(title, total)

    def imported(self, dataset: "Dataset") -> None:
        show_dataset(dataset)

    def advanced(self, trial: "Trial", progress: Progress) -> None:
        text = f"{progress.ended} of {progress.total} trials, {time_left(progress.seconds_left)}"
        self.bar.update(self._task, completed=progress.fraction, description=text)

    def ended(self, placed: "Placed", end: "Result | Failure", progress: Progress) -> None:
        self.advanced(placed.trial, progress)
        super().ended(placed, end, progress)

    def reported(self, report: "Report") -> None:
        say(f"Trained {count(report.trained, 'trial')}.")
        if self._with_report:
            self.bar.stop()
            show_report(report)


@contextmanager
def following_a_sweep(with_bar: bool = True, with_report: bool = True) -> Iterator[Observer]:
    observer = TerminalObserver(with_bar, with_report)
    try:
        with observer.bar:
            yield observer
    except KeyboardInterrupt:
        complain("Interrupted. Finished trials are kept; run the same command to go on.")
        raise


def show_dataset(dataset: "Dataset", fold: int = 0, sheet: str | None = None) -> None:
    from ordbench.data.manifest import CONTACT_SHEET

    manifest, counted = dataset.manifest, dataset.manifest.folds[fold]
    say(
        f"{dataset.folder}: {count(manifest.index.images, 'image')} of {manifest.size[0]} × "
        f"{manifest.size[1]} pixels in {count(len(manifest.shards), 'shard')}, "
        f"digest {manifest.digest[:12]}"
    )
    groups = "" if manifest.grouped else "Each image is its own group."
    say(" ".join(filter(None, (f"Labels from {manifest.origin}.", groups, manifest.note))))
    say(manifest.protocol)
    columns = list(counted.counts.values())
    rows = [[name, *(f"{c[rank]:,}" for c in columns)] for rank, name in enumerate(manifest.ranks)]
    rows.append(["all", *(f"{sum(column):,}" for column in columns)])
    if manifest.grouped:
        rows.append(["groups", *(f"{number:,}" for number in counted.groups.values())])
    title = "Images by rank, lowest first"
    if len(manifest.folds) > 1:
        title += f", in fold {fold} of 0 to {len(manifest.folds) - 1}"
    show_table(Table(title, ["rank", *counted.counts], rows))
    say(
        f"\nAudit: {count(len(manifest.audit.leaks), 'group')} across splits, "
        f"{count(len(manifest.audit.duplicates), 'set')} of identical images, "
        f"{count(len(manifest.audit.near_copies), 'set')} of near copies, "
        f"{count(len(manifest.audit.blank), 'blank image')}."
    )
    for warning in manifest.warnings:
        say(f"Warning: {warning}")
    if manifest.skipped:
        say(f"Skipped {count(len(manifest.skipped), 'bad image')}: {some(manifest.skipped)}")
    say(f"Contact sheet: {sheet or dataset.folder / CONTACT_SHEET}")


def show_preview(preview: "SweepPreview") -> None:
    from ordbench.bench.results.from_store import planned_tasks
    from ordbench.reports.content import fairness_text
    from ordbench.reports.results import by_key
    from ordbench.reports.wording import duration
    from ordbench.settings import describe_value

    TerminalObserver().planned(preview.plan, preview.left)
    rows, spaces = [], []
    for names, part in preview.plan.by_method().items():
        left, search = preview.by_method[names], part.entries[0].search
        settings = search.trials if search else len(part.entries[0].candidates)
        rows.append([*names, *map(str, (settings, len(part.entries), len(left.done), left.to_do))])
        for key, written in search.space.items() if search else ():
            ((kind, values),) = written.items()
            spaces.append(((names[1], key, f"{kind} {describe_value(values)}"), names[0]))
    header = ["task", "method", "settings", "folds", "done", "to do"]
    show_table(Table("By method", header, rows, (0, 1)))
    tasks = planned_tasks(preview.plan)
    ranges = [
        [*space, "all" if len(where) == len(tasks) > 1 else ", ".join(where)]
        for space, where in by_key(spaces).items()
    ]
    if ranges:
        show_table(Table("Searched", ["method", "key", "range", "tasks"], ranges, (0, 1, 2, 3)))
    for table in (tables := fairness_text.tables(tasks)):
        show_table(table)
    if not tables and any(task.contenders[1:] for task in tasks):
        say(f"\nFairness: {fairness_text.alike(tasks)}")
    if costs := preview.costs:
        rows = [
            [*names, duration(c.seconds), decimal(round(c.stored))] for names, c in costs.items()
        ]
        show_table(Table("Estimated", ["task", "method", "worker time", "store"], rows, (0, 1)))
        stored = sum(cost.stored for cost in costs.values())
        say(
            f"\nAbout {duration(preview.seconds)} after start-up, with "
            f"{count(preview.trials_at_once, 'trial')} at once on this machine and no early "
            f"stopping. The store grows by {decimal(round(stored))}, "
            f"and the cache needs {decimal(round(preview.cached_bytes))}."
        )


def show_status(status: "Status") -> None:
    ends = {"diverged": status.diverged, "pruned": status.pruned}
    line = f"{status.sweep}: {count(status.trials, 'trial')}, {status.done} done"
    if among := ", ".join(f"{number} {name}" for name, number in ends.items() if number):
        line += f" ({among})"
    line += (
        f", {len(status.running)} running, {len(status.failed)} failed, {status.waiting} waiting"
    )
    say(f"{line}, {time_left(status.seconds_left)}" if status.drivers else line)
    lines = [f"  failed: {title}: {reason}" for title, reason in status.failed.items()]
    lines += [f"  running: {title}: {fraction:.0%}" for title, fraction in status.running.items()]
    for line in lines[:MOST_LISTED]:
        say(line)
    if lines[MOST_LISTED:]:
        say(f"  and {len(lines) - MOST_LISTED} more, which --json lists")
    if status.job is not None:
        say(f"Job {status.job}: {status.job_state}.")
    is_running = status.drivers or status.job_state in ("pending", "running")
    if status.done < status.trials and not is_running:
        say("Nothing is running it. Run or submit it to go on.")


def show_report(report: "Report") -> None:
    from ordbench.reports.content.layout import for_a_terminal

    for section in for_a_terminal(report.built.analysis):
        show_section(section)
    say(f"\nReport: {report.folder}/report.html")


def show_leaderboard(leaderboard: "Leaderboard") -> None:
    show_section(leaderboard.opening)
    say(f"\nLeaderboard: {leaderboard.folder}/leaderboard.html")


def show_unused(files: Sequence["UnusedFile"], dry_run: bool) -> None:
    for file in files if dry_run else ():
        say(f"{file.place} ({decimal(file.size)})")
    for kind in ("checkpoints", "caches", "leftovers"):
        sizes = [file.size for file in files if file.kind == kind]
        freed = "would free" if dry_run else "freed"
        say(f"{kind.capitalize()}: {freed} {decimal(sum(sizes))} in {count(len(sizes), 'file')}.")
