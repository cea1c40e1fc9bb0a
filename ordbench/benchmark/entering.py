"""Trains an entrant's methods on a track, as ordinary sweeps, and writes their entry."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from ordbench.bench.cluster.launch import launch
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.results.report import Report
from ordbench.bench.running.progress import Observer
from ordbench.bench.store import Store
from ordbench.bench.store.outputs import check_report_folder, save_report_in
from ordbench.benchmark import results, rules
from ordbench.benchmark.leaderboard import RECORD, Leaderboard
from ordbench.benchmark.preparing import Prepared, open_prepared
from ordbench.benchmark.results import MethodResult, StoredRun, Truth
from ordbench.benchmark.track import BASELINE, Layers, Track
from ordbench.errors import InputError, unknown
from ordbench.reports import render
from ordbench.reports.results import Label, Method, Results, Task
from ordbench.reports.wording import listed
from ordbench.scoring.predictions import Predictions

if TYPE_CHECKING:
    from ordbench.bench.running.costs import SweepPreview


@dataclass(frozen=True)
class Entry:
    """What `benchmark_run` returns."""

    report: Report
    """The usual report, of the entrant's methods and the published ones."""
    leaderboard: Leaderboard


@dataclass(frozen=True)
class Entrant:
    """A file of methods, and the prepared tasks of the track that it enters."""

    document: Document
    track: Track
    tasks: Mapping[str, Prepared]

    @classmethod
    def read(
        cls, source: str | Path | Mapping[str, Any], track: Track, tasks: Sequence[str], data: Path
    ) -> Self:
        """Read a file or a dict. Without `tasks`, it enters all that the track ranks."""
        document = Document.of(source)
        rules.check_file(document)
        for name in tasks:
            if name not in track.tasks:
                raise InputError(f"--task: {unknown('task', name, track.tasks)}")
        names = [name for name in track.tasks if name in (tasks or track.ranked_tasks)]
        return cls(document, track, open_prepared(names, data, track.side))

    @cached_property
    def published(self) -> list[MethodResult]:
        """The track's published results, on all of its tasks."""
        return results.published(self.track)

    def rivals(self, task: str) -> list[MethodResult]:
        """List the published results that are on the very files which the entrant has."""
        fingerprint = self.tasks[task].identity.fingerprint
        return [r for r in self.published if (r.task, r.fingerprint) == (task, fingerprint)]

    def sweeps(self) -> list[Sweep]:
        """Make a sweep of the entrant's methods, and one of softmax wherever none is published."""
        name = f"{self.document.content.get('name', self.document.path.stem)}-{self.track.name}"
        own = self._sweep(name, self.document.content["methods"], list(self.tasks))
        known = {result.method: result.definition for result in self.published}
        rules.check_methods(own, self.track, {**known, **self.track.methods})
        lacking = [t for t in self.tasks if BASELINE not in {r.method for r in self.rivals(t)}]
        if BASELINE in own.methods or not lacking:
            return [own]
        baseline = {BASELINE: self.track.methods[BASELINE]}
        return [own, self._sweep(f"{name}-{BASELINE}", baseline, lacking)]

    def previews(
        self, location: str | Path, estimate_for: RunOptions | None
    ) -> list["SweepPreview"]:
        from ordbench.bench.planning.planner import Planner  # These import torch.
        from ordbench.bench.running.costs import preview_in_store

        store = Store(location)
        planners = [Planner(sweep, store) for sweep in self.sweeps()]
        for planner in planners:
            rules.check_plan(planner.sweep, self.track, planner.plan)
        return [preview_in_store(planner, store, estimate_for) for planner in planners]

    def run(
        self, store: str | Path, out: Path, overwrite: bool, options: RunOptions, observer: Observer
    ) -> Entry:
        sweeps = self.sweeps()
        # These are the likeliest to be the user's own. All files are checked after training.
        check_report_folder(out, {"report.html": b"", "runs.csv": b""}, overwrite)
        check_report_folder(out, {"leaderboard.csv": b"", "scores.csv": b""}, overwrite, RECORD)
        for sentence in self._on_other_data():
            observer.note(sentence)
        trained: list[Results] = []
        entered: list[MethodResult] = []
        trials = 0
        for sweep in sweeps:
            check = partial(rules.check_plan, sweep, self.track)
            report = launch(sweep, store, options, observer, check)
            trials += report.trained
            trained.append(found := report.built.analysis.results)
            entered += [
                self._result(task, method, sweep, found.provenance["Trained with"])
                for task in found.tasks
                for method in task.methods
            ]
        observer.note("Comparing with the published results.")
        built = render.build_report(self._with_rivals(trained))
        board = Leaderboard.of(self.track, self.published, {out.resolve().name: entered}, str(out))
        files = {f"{results.ENTRY_FOLDER}/{r.file_name}": r.packed() for r in entered}
        check_report_folder(out, board.files, overwrite, RECORD)
        save_report_in(out, {**files, **built.files}, overwrite)
        save_report_in(out, board.files, overwrite, RECORD)
        return Entry(Report(built, str(out), trials), board)

    def _sweep(self, name: str, methods: Layers, tasks: Sequence[str]) -> Sweep:
        """Put methods into the track's sweep. Paths and messages follow the entrant's file."""
        layers = {task: dict(self.track.tasks[task]) for task in tasks}
        for task, layer in layers.items():
            folder = Path(str(self.tasks[task].dataset.folder)).absolute()
            layer["data"] = layer.get("data", {}) | {"path": str(folder)}
        own = {"name": name, "tasks": layers, "methods": methods, "report": {"figures": False}}
        content = {**self.track.settings, **own}
        source = json.dumps(content, ensure_ascii=False).encode()
        return Sweep.parse(replace(self.document, content=content, source=source))

    def _on_other_data(self) -> list[str]:
        """Say where the entrant's methods have no published rival."""
        if not (tasks := [task for task in self.tasks if not self.rivals(task)]):
            return []
        return [
            f"No result of this track is published for your files of {listed(tasks)}. There, "
            f"your methods are compared with a {BASELINE} that is trained on the same files."
        ]

    def _result(self, task: Task, method: Method, sweep: Sweep, versions: str) -> MethodResult:
        return MethodResult(
            track=self.track.name,
            task=task.name,
            method=method.name,
            definition=sweep.top.methods[method.name],
            track_digest=self.track.digest(task.name),
            fingerprint=self.tasks[task.name].identity.fingerprint,
            versions=versions,
            num_ranks=len(task.ranks),
            test_over_train=task.test_over_train,
            settings=method.settings,
            search=method.search,
            truth={fold: Truth.of(test) for fold, test in _tests_by_fold([method]).items()},
            runs=tuple(map(StoredRun.of, method.runs)),
        )

    def _with_rivals(self, trained: Sequence[Results]) -> Results:
        """Join the sweeps' results and the published ones, with the baseline first."""
        own = trained[0]
        tasks = []
        for task in own.tasks:
            same = (t for results_ in trained for t in results_.tasks if t.name == task.name)
            here = {method.name: method for t in same for method in t.methods}
            digest, tests = task.methods[0].runs[0].dataset, _tests_by_fold(task.methods)
            rivals = {r.method: r.as_rival(digest, tests) for r in self.rivals(task.name)}
            methods = rivals | here
            tasks.append(replace(task, methods=[methods.pop(BASELINE), *methods.values()]))
        own_names = [method.name for method in own.tasks[0].methods]
        names = [name for name in own_names if name != BASELINE]
        question = replace(
            own.question,
            baseline=BASELINE,
            focus=names[0] if len(names) == 1 else None,
            equal_weights=True,
            may_skip_tasks=True,
        )
        facts = {f"Fingerprint of {n}": t.identity.fingerprint for n, t in self.tasks.items()}
        rival_names = (result.method for task in self.tasks for result in self.rivals(task))
        return replace(
            own,
            question=question,
            tasks=tasks,
            caveats=self._on_other_data(),
            provenance={**own.provenance, **facts},
            published=[n for n in dict.fromkeys(rival_names) if n not in own_names],
        )


def _tests_by_fold(methods: Sequence[Method]) -> dict[Label, Predictions]:
    """Read one run's test predictions in each fold, for their ids and true ranks."""
    tests: dict[Label, Predictions] = {}
    for run in (run for method in methods for run in method.headline):
        if run.fold not in tests and (test := run.predictions("test")):
            tests[run.fold] = test
    return tests
