"""Running what a sweep still lacks."""

import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Protocol

from ordbench.bench.loopback import NO_TELEMETRY, environment, private_ray_variables
from ordbench.bench.machine import Machine
from ordbench.bench.plan import Plan
from ordbench.bench.preflight import preflight
from ordbench.bench.records import Failure, Result
from ordbench.bench.selection import load_results, standing
from ordbench.bench.store import Store
from ordbench.bench.tracking import MirrorProcess
from ordbench.bench.trial import Trial
from ordbench.errors import describe_error


class Observer(Protocol):
    def advanced(self, trial: Trial, share: float) -> None: ...

    def ended(self, trial: Trial, end: Result | Failure) -> None: ...


@dataclass(frozen=True)
class Outcome:
    trained: int
    failures: dict[str, Failure]
    mirror_problem: str | None


def recorded_threads(plan: Plan, store: Store) -> int:
    """The thread count of the sweep's latest finished trial, so that a resumed run keeps it."""
    results = load_results(plan, store).values()
    return max(results, key=lambda result: result.finished).threads if results else 1


def run_sweep(plan: Plan, store: Store, machine: Machine, observer: Observer) -> Outcome:
    """Train the missing trials. Bad input raises InputError before the store is touched."""
    ready = standing(plan, store).ready
    ends: dict[str, Result | Failure] = {}

    def advanced(trial: Trial, share: float) -> None:
        mirror.changed(trial.id)
        observer.advanced(trial, share)

    def ended(trial: Trial, error: BaseException | None) -> None:
        end = ends[trial.id] = store.load(trial.id, Result) or _failure(error)
        if isinstance(end, Failure):
            store.save(trial.id, end)
        mirror.changed(trial.id)
        observer.ended(trial, end)

    # The mirror closes after Ray, when no trial can write any more.
    with ExitStack() as mirroring, ExitStack() as ray:
        if ready:
            private = machine.address is None
            preflight(plan, ready, on_this_node=private)
            ray.enter_context(environment(private_ray_variables() if private else NO_TELEMETRY))
            from ordbench.bench import tune  # Ray reads those variables as it is imported.

            cluster = ray.enter_context(tune.connect(machine))
        store.save_plan(plan)
        mirror = mirroring.enter_context(MirrorProcess(store, plan.name))
        while ready:  # A second round trains the winners of grids on fresh seeds.
            cluster.run(plan, ready, store, advanced, ended)
            for trial in ready:
                if trial.id not in ends:
                    ended(trial, None)
            ready = [trial for trial in standing(plan, store).ready if trial.id not in ends]

    failures = {trial: end for trial, end in ends.items() if isinstance(end, Failure)}
    return Outcome(len(ends) - len(failures), failures, mirror.problem)


def _failure(error: BaseException | None) -> Failure:
    if error is None:
        reason = "no result in the store; can every node reach it?"
    elif (cause := getattr(error, "cause", None)) is not None:  # Ray wraps a trial's exception.
        reason = describe_error(cause)
    else:
        reason = "the death of its process, perhaps for lack of memory"
    uncoloured = re.sub(r"\x1b\[\d+m", "", str(error or ""))
    return Failure(reason=reason, traceback=uncoloured, finished=time.time())
