"""Puts a cohort's stored predictions in the place of a sweep's test predictions."""

import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import partial

import numpy as np

from ordbench.bench.store import Store, paths
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.data.cohort import Cohort, Overlap
from ordbench.errors import count
from ordbench.reports.csv_files import as_csv
from ordbench.reports.results import Method, Results, Run, Scored, Task, by_key
from ordbench.scoring.metrics import score_all
from ordbench.scoring.predictions import Predictions


def is_scored(job: CohortJob, store: Store) -> bool:
    """Say whether the store holds the job's predictions."""
    return store.files.exists(paths.predictions(job.trial.id, job.split))


def on_cohort(
    results: Results,
    store: Store,
    jobs: Mapping[str, CohortJob],
    overlaps: Mapping[str, Sequence[Overlap]],
    allow_leakage: bool,
) -> Results:
    """Give the headline runs their scores on the cohort.

    Args:
        results: The sweep's own results.
        store: Where the predictions on the cohort are.
        jobs: What was scored, by the trial's id.
        overlaps: What the cohort shares with the training images, by task.
        allow_leakage: Whether those images count in the scores.
    """

    def rescored(run: Run, left_out: Set[str]) -> Run:
        job = jobs.get(run.trial) if run.headline else None
        if job is None:
            return replace(run, test={}, collapsed=False, predictions=lambda split: None)
        is_stored = is_scored(job, store)

        def predictions(split: Scored) -> Predictions | None:
            if split == "val":
                return run.predictions(split)
            if not is_stored:
                return None
            stored = store.predictions(run.trial, job.split)
            return stored.take(np.flatnonzero([image not in left_out for image in stored.image]))

        test = predictions("test")
        return replace(
            run,
            test=score_all(test, results.question.scorers) if test else {},
            reason="" if test else "its predictions on the cohort hold NaN",
            collapsed=test is not None and test.collapsed,
            predictions=predictions,
            resampled=lambda metric: None,
        )

    tasks = []
    for task in results.tasks:
        left_out = set() if allow_leakage else {overlap.image for overlap in overlaps[task.name]}
        task = task.with_runs(partial(rescored, left_out=left_out))
        trials = (run.trial for method in task.methods for run in method.headline)
        cohort = next((jobs[trial].cohort for trial in trials if trial in jobs), None)
        data = [_describe(cohort, left_out)] if cohort else []
        data += [f"The sweep's own data set has {sizes}" for sizes in task.data[:1]]
        task = replace(task, on_cohort=True, data=data)
        if task.is_folded and cohort and cohort.fold is None:
            task = _as_one_split(task)
        tasks.append(task)

    cohorts = [job.cohort for job in jobs.values()]
    notes = dict.fromkeys(note for cohort in cohorts if (note := cohort.note()))
    digest = cohorts[0].dataset.manifest.digest
    rows = [[task, o.image, o.kind, o.match] for task in overlaps for o in overlaps[task]]
    return replace(
        results,
        tasks=tasks,
        caveats=[*results.caveats, *_overlap_caveats(overlaps, allow_leakage), *notes],
        provenance={**results.provenance, "Data digest of the cohort": digest},
        more_files={"overlap.csv": as_csv([["task", "image", "shares", "match"], *rows])},
        cohort=cohorts[0].name,
    )


def _describe(cohort: Cohort, left_out: Set[str]) -> str:
    manifest = cohort.dataset.manifest
    index = cohort.dataset.index()
    tested = replace(cohort, fold=None).rows()
    rows = [row for row in tested if index.images[row] not in left_out]
    groups = len(set(index.groups[rows]))
    part = "" if len(tested) == manifest.index.images else " They are from its test split."
    return (
        f"The cohort {cohort.name} gives {count(len(rows), 'test image')} in "
        f"{count(groups, 'group')}.{part} {manifest.note}"
    ).strip()


def _as_one_split(task: Task) -> Task:
    """Count every fold's models as seeds. A test over folds would take their images to differ."""

    def moved(run: Run) -> Run:
        return replace(run, fold=0, replicate=f"fold {run.fold} seed {run.replicate}")

    def with_every_fold(method: Method) -> Method:
        """A fold without a chosen setting has no final runs, and must still count as missing."""
        absent = set(task.folds) - {run.fold for run in method.headline}
        slots = itertools.product(sorted(absent), task.seeds)
        missing = [Run("", seed, fold, seed, {}, "missing", headline=True) for fold, seed in slots]
        return replace(method, runs=[*map(moved, (*method.runs, *missing))])

    return replace(
        task,
        methods=[*map(with_every_fold, task.methods)],
        seeds=[f"fold {fold} seed {seed}" for fold in task.folds for seed in task.seeds],
        trained_seeds=task.seeds,
        folds=(0,),
        data=[*task.data, "All folds' models are scored on the cohort, and count as its seeds."],
    )


def _overlap_caveats(
    overlaps: Mapping[str, Sequence[Overlap]], allow_leakage: bool
) -> Iterator[str]:
    for task, found in overlaps.items():
        if not found:
            continue
        by_kind = by_key((overlap.kind, overlap) for overlap in found)
        copies = {overlap.image for overlap in by_kind["image"]}
        patients = {overlap.match for overlap in by_kind["group"]}
        shared = [f"{count(len(copies), 'image')} (as copies or near copies)"] if copies else []
        shared += [count(len(patients), "patient")] if patients else []
        images = count(len({overlap.image for overlap in found}), "image")
        outcome = f"The scores leave out {images} for that."
        if allow_leakage:
            outcome = f"With --allow-leakage the scores include {images} that may flatter them."
        yield (
            f"The cohort shares {' and '.join(shared)} with the training or validation images of "
            f"{task}. {outcome} See overlap.csv."
        )
