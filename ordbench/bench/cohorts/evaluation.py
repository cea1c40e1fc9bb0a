"""Scores a sweep's headline runs on another cohort, and writes the report on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ordbench.bench.cohorts.results import is_scored, on_cohort
from ordbench.bench.export.saving import training_set
from ordbench.bench.resources.gpus import for_gpus_here
from ordbench.bench.resources.run_options import RunOptions
from ordbench.bench.results.more_scores import require_code
from ordbench.bench.results.pictures import read_pictures
from ordbench.bench.results.report import Report, ReportRequest, scored_results, write_report
from ordbench.bench.running.executor import Executor
from ordbench.bench.running.progress import Observer
from ordbench.bench.running.worker import WorkerConfig
from ordbench.bench.store import Plan, Store
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.data.cohort import Cohort, Overlap
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, count, some, unknown
from ordbench.files import make_cache_folder
from ordbench.reports.results import Results, Task, by_key


@dataclass(frozen=True)
class Evaluation:
    """A request to score a stored sweep on the test images of `dataset`."""

    plan: Plan
    store: Store
    dataset: Dataset
    request: ReportRequest
    tasks: Sequence[str] = ()
    """The tasks to score; by default all."""
    allow_leakage: bool = False

    def run(self, executor: Executor, options: RunOptions, observer: Observer) -> Report:
        """Score the runs that the store lacks on this cohort, and then report."""
        results = self._results()
        jobs = {task.name: self._jobs(task) for task in results.tasks}
        every = {job.trial.id: job for of_task in jobs.values() for job in of_task}
        if not every:
            raise InputError(f"{self.plan.name} has no finished final run. Run the sweep first.")
        self._require_trust(every.values())
        make_cache_folder()
        overlaps = self._overlaps(jobs)
        if not self.allow_leakage:
            for task, found in overlaps.items():
                self._require_unseen_images(task, jobs[task], found)
        left = [job for job in every.values() if not is_scored(job, self.store)]
        done = len(every) - len(left)
        observer.note(
            f"{count(len(every), 'run')} on {self.dataset.folder}, {done} already scored."
        )
        if left:
            self._score(left, executor, options, observer)
        results = on_cohort(results, self.store, every, overlaps, self.allow_leakage)
        if self.request.options.images:  # The sweep's own key does not speak for this cohort.
            pictures = partial(read_pictures, self.dataset)
            results = replace(results, tasks=[replace(t, pictures=pictures) for t in results.tasks])
        return write_report(results, self.store, self.request, self.dataset.manifest.digest[:20])

    def _results(self) -> Results:
        results = scored_results(self.plan, self.store, self.request)
        require_code(results)
        known = {task.name: task for task in results.tasks}
        for name in self.tasks:
            if name not in known:
                raise InputError(f"--task: {unknown('task', name, known)}")
        return replace(results, tasks=[known[name] for name in dict.fromkeys(self.tasks or known)])

    def _jobs(self, task: Task) -> list[CohortJob]:
        """List a job for each of the task's finished headline runs."""
        placed = self.plan.by_id()
        runs = (
            run for fold in task.folds for method in task.methods for run in method.finished(fold)
        )
        jobs = []
        for trials in by_key((run.dataset, placed[run.trial].trial) for run in runs).values():
            training = training_set(self.plan, trials[0])
            for trial in trials:
                try:
                    cohort = Cohort.beside(training, self.dataset, trial.fold)
                except InputError as error:
                    has_others = len({entry.task for entry in self.plan.entries}) > 1
                    remedy = " Or name the other tasks with --task." if has_others else ""
                    raise InputError(f"task {task.name!r}: {error}{remedy}") from None
                counts = training.manifest.folds[trial.fold].counts["train"]
                jobs.append(CohortJob(trial, cohort, counts))
        return jobs

    def _require_trust(self, jobs: Collection[CohortJob]) -> None:
        plugins = (p for job in jobs for p in job.trial.for_prediction().plugins.values())
        names = sorted({plugin.name for plugin in plugins})
        if names and not self.request.trust_code:
            raise InputError(
                f"scoring runs the code of {some(names)}, which the store holds in its folder "
                "plugins. Read it and give --trust-code, or give the sweep's file."
            )

    def _overlaps(self, jobs: dict[str, list[CohortJob]]) -> dict[str, list[Overlap]]:
        """Compare each task's cohort with its training images. Tasks often share that work."""
        known: dict[object, list[Overlap]] = {}
        overlaps: dict[str, list[Overlap]] = {task: [] for task in jobs}
        for task, of_task in jobs.items():
            by_images = by_key(((job.trial.dataset, job.cohort.fold), job) for job in of_task)
            for images, alike in by_images.items():
                folds = {job.trial.fold for job in alike}
                key = (images, frozenset(folds))
                if key not in known:
                    training = training_set(self.plan, alike[0].trial)
                    known[key] = list(alike[0].cohort.overlap(training, folds))
                overlaps[task] += known[key]
        return overlaps

    def _require_unseen_images(
        self, task: str, jobs: Sequence[CohortJob], overlaps: Sequence[Overlap]
    ) -> None:
        seen = {overlap.image for overlap in overlaps}
        images = self.dataset.index().images
        cohorts = {job.cohort.fold: job.cohort for job in jobs}.values()
        if any(seen.issuperset(images[cohort.rows()]) for cohort in cohorts):
            raise InputError(
                f"task {task!r}: no image of {self.dataset.folder} is left to score, as the models "
                f"were trained or chosen on these images or patients: {overlaps[0]}. If equal ids "
                "mean other patients, import the cohort with other ids. To score them all the "
                "same, give --allow-leakage."
            )

    def _score(
        self, jobs: Sequence[CohortJob], executor: Executor, options: RunOptions, observer: Observer
    ) -> None:
        if options.address is None:
            options = for_gpus_here(options, observer.note)
        with executor:
            config = WorkerConfig.for_run(self.store, {}, options, executor.connect(options))
            with observer.counting("Scoring runs", len(jobs)) as advance:
                for _ in executor.score(jobs, config):
                    advance()
