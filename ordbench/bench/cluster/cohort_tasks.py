"""Scores finished trials on a cohort as Ray tasks. Ray starts a task again if its node is lost."""

from collections.abc import Iterator, Sequence

import ray

from ordbench.bench.running.worker import WorkerConfig, score
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.errors import InputError, StepError, describe_error


def score_all(jobs: Sequence[CohortJob], config: WorkerConfig) -> Iterator[None]:
    held = config.resources
    # Without max_calls, Ray would start a new process for each task that holds a GPU.
    task = ray.remote(num_cpus=held.cpus, num_gpus=held.gpus, max_calls=0)(_score)
    waiting = [task.remote(config, job) for job in jobs]
    while waiting:
        (ended,), waiting = ray.wait(waiting)
        if error := ray.get(ended):
            raise error
        yield


def _score(config: WorkerConfig, job: CohortJob) -> Exception | None:
    """Score a trial. An error is returned as one of ours, since not all survive pickling."""
    try:
        score(config, job)
    except InputError as error:
        return InputError(str(error))
    except Exception as error:
        return StepError(f"scoring the trial {job.trial.id} failed with {describe_error(error)}")
    return None
