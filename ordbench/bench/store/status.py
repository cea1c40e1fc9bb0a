"""Says where a sweep stands, from the store alone."""

from dataclasses import dataclass

from ordbench.bench.store.leases import live_drivers
from ordbench.bench.store.plan import Plan
from ordbench.bench.store.records import Failure
from ordbench.bench.store.selection import load_results, out_of_memory, trials_left_after
from ordbench.bench.store.store import Store


@dataclass(frozen=True)
class Status:
    sweep: str
    trials: int
    done: int
    diverged: int
    pruned: int
    """Diverged and pruned trials also count as done."""
    running: dict[str, float]
    """The fraction done of each running trial, by its title."""
    failed: dict[str, str]
    """Why each failed trial failed, by its title."""
    waiting: int
    drivers: int
    seconds_left: float | None
    job: str | None = None
    job_state: str | None = None


def status_of(plan: Plan, store: Store, ended_job: str = "") -> Status:
    """Count a sweep's trials. The driver of `ended_job` is ignored, even if it looks alive."""
    drivers = [driver for driver in live_drivers(store) if driver.job != ended_job]
    progress = {trial: done for driver in drivers for trial, done in driver.running.items()}
    results = load_results(plan, store)
    placed = plan.by_id()
    failures = store.load_all(placed.keys() - results.keys() - progress.keys(), Failure)
    left = trials_left_after(plan, results, out_of_memory(failures))
    states = [results[trial.id].state for trial in left.done]
    ready = {trial.id: placed[trial.id].title for trial in left.ready}
    running = {title: progress[trial] for trial, title in ready.items() if trial in progress}
    failed = {title: failures[trial].reason for trial, title in ready.items() if trial in failures}
    on_sweep = [driver for driver in drivers if driver.sweep == plan.name]
    estimates = [d.seconds_left for d in on_sweep if d.seconds_left is not None]
    return Status(
        sweep=plan.name,
        trials=len(states) + left.to_do,
        done=len(states),
        diverged=states.count("diverged"),
        pruned=states.count("pruned"),
        running=running,
        failed=failed,
        waiting=left.to_do - len(running) - len(failed),
        drivers=len(on_sweep),
        seconds_left=min(estimates, default=None) if left.to_do else 0,
    )
