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


def on_cohort(
    results: Results,
    store: Store,
    jobs: Mapping[str, CohortJob],
    overlaps: Mapping[str, Sequence[Overlap]],
    allow_leakage: bool,
) -> Results:
    """Score the headline runs by `jobs`, which go by trial. `overlaps` go by task."""

    def rescored(run: Run, left_out: Set[str]) -> Run:
        job = jobs.get(run.trial) if run.headline else None
        if job is None:
            return replace(run, test={}, collapsed=False, predictions=lambda split: None)
        is_stored = store.files.exists(paths.predictions(run.trial, job.split))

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

    cohorts = [job.cohort for job in jobs.values()]
    manifest = cohorts[0].dataset.manifest
    tasks = []
    for task in results.tasks:
        seen = set() if allow_leakage else {overlap.image for overlap in overlaps[task.name]}
        task = task.with_runs(partial(rescored, left_out=seen))
        own = [jobs[r.trial].cohort for m in task.methods for r in m.headline if r.trial in jobs]
        task = replace(task, on_cohort=True, data=[*_describe(own[:1], seen), *_as_trained(task)])
        tasks.append(
            _as_one_split(task) if task.is_folded and own[:1] and own[0].fold is None else task
        )
    rows = [[task, o.image, o.kind, o.match] for task in overlaps for o in overlaps[task]]
    caveats = [
        *_overlap_caveats(overlaps, allow_leakage),
        *dict.fromkeys(filter(None, (c.note() for c in cohorts))),
    ]
    return replace(
        results,
        tasks=tasks,
        caveats=[*results.caveats, *caveats],
        provenance={**results.provenance, "Data digest of the cohort": manifest.digest},
        more_files={"overlap.csv": as_csv([["task", "image", "shares", "match"], *rows])},
        cohort=cohorts[0].name,
    )


def _describe(cohorts: Sequence[Cohort], left_out: Set[str]) -> Iterator[str]:
    for cohort in cohorts:
        manifest, index = cohort.dataset.manifest, cohort.dataset.index()
        tested = replace(cohort, fold=None).rows()
        rows = [row for row in tested if index.images[row] not in left_out]
        groups = len(set(index.groups[rows]))
        part = "" if len(tested) == manifest.index.images else " They are from its test split."
        yield (
            f"The cohort {cohort.name} gives {count(len(rows), 'test image')} in "
            f"{count(groups, 'group')}.{part} {manifest.note}"
        ).strip()


def _as_trained(task: Task) -> list[str]:
    return [f"The sweep's own data set has {sizes}" for sizes in task.data[:1]]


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


def _overlap_caveats(overlaps: Mapping[str, Sequence[Overlap]], scored: bool) -> Iterator[str]:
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
        if scored:
            outcome = f"With --allow-leakage the scores include {images} that may flatter them."
        yield (
            f"The cohort shares {' and '.join(shared)} with the training or validation images of "
            f"{task}. {outcome} See overlap.csv."
        )
