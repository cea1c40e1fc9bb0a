"""Puts a cohort's stored predictions in the place of a sweep's test predictions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ordbench.bench.store import Store, paths
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.data.cohort import Cohort, Overlap
from ordbench.errors import count, some
from ordbench.reports.csv_files import as_csv
from ordbench.reports.results import Results, Run, Scored, Task, by_key
from ordbench.scoring.metrics import score_all
from ordbench.scoring.predictions import Predictions


def on_cohort(
    results: Results,
    store: Store,
    jobs: Mapping[str, CohortJob],
    overlaps: Mapping[str, Sequence[Overlap]],
) -> Results:
    """Score the headline runs by `jobs`, which go by trial. `overlaps` go by task."""

    def rescored(run: Run) -> Run:
        job = jobs.get(run.trial) if run.headline else None
        if job is None:
            return replace(run, test={}, collapsed=False, predictions=lambda split: None)
        is_stored = store.files.exists(paths.predictions(run.trial, job.split))

        def predictions(split: Scored) -> Predictions | None:
            if split == "val":
                return run.predictions(split)
            return store.predictions(run.trial, job.split) if is_stored else None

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
    for task in results.with_runs(rescored).tasks:
        own = [jobs[r.trial].cohort for m in task.methods for r in m.headline if r.trial in jobs]
        task = replace(task, on_cohort=True, data=[*_describe(own[:1]), *_as_trained(task)])
        tasks.append(
            _as_one_split(task) if task.is_folded and own[:1] and own[0].fold is None else task
        )
    rows = [[task, o.image, o.kind, o.match] for task in overlaps for o in overlaps[task]]
    caveats = [
        *_overlap_caveats(overlaps),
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


def _describe(cohorts: Sequence[Cohort]) -> Iterator[str]:
    for cohort in cohorts:
        manifest, rows = cohort.dataset.manifest, replace(cohort, fold=None).rows()
        groups = len(set(cohort.dataset.index().groups[rows]))
        part = "" if len(rows) == manifest.index.images else " They are its test split."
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

    return replace(
        task,
        methods=[replace(m, runs=[*map(moved, m.runs)]) for m in task.methods],
        seeds=[f"fold {fold} seed {seed}" for fold in task.folds for seed in task.seeds],
        trained_seeds=task.seeds,
        folds=(0,),
        data=[*task.data, "All folds' models are scored on the cohort, and count as its seeds."],
    )


def _overlap_caveats(overlaps: Mapping[str, Sequence[Overlap]]) -> Iterator[str]:
    for task, found in overlaps.items():
        by_kind = by_key((overlap.kind, overlap) for overlap in found)
        where = f"the training or validation images of {task}"
        if copies := {overlap.image: overlap.match for overlap in by_kind["image"]}:
            examples = [f"{image} ≈ {match}" for image, match in copies.items()]
            yield (
                f"The cohort shares {count(len(copies), 'image')} with {where}, as copies or near "
                f"copies, which flatters the scores: {some(examples, 2)}. See overlap.csv."
            )
        if groups := list(dict.fromkeys(overlap.match for overlap in by_kind["group"])):
            yield (
                f"The cohort shares the ids of {count(len(groups), 'group')} with {where}: "
                f"{some(groups, 3)}. If they are the same patients, that flatters the scores."
            )
