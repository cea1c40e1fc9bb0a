"""Runs trials as Ray Tune trials, fed by a searcher that asks our scheduler.

Tune only places and watches them. Its results, retries and `Tuner.restore` are not used: the store
says what is done.
"""

import re
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from ordbench.bench.cluster.connection import ray_failed
from ordbench.bench.cluster.nodes import is_alive, slots
from ordbench.bench.cluster.trainable import train
from ordbench.bench.cluster.watch import ClusterWatch
from ordbench.bench.running.failures import failure_from_death
from ordbench.bench.running.scheduler import Scheduler
from ordbench.bench.running.worker import WorkerConfig
from ordbench.bench.store import Failure
from ordbench.bench.store.leases import Claim
from ordbench.loopback import environment

PENDING_ON_A_CLUSTER = 16  # An autoscaler grows the cluster by what is pending.
_VARIABLES = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Its handler swallows the first Ctrl-C.
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}
_NODE_LOST = re.compile(r"node (has died|was terminated|is dead)|preempt", re.IGNORECASE)


def run_trials(
    scheduler: Scheduler, config: WorkerConfig, scratch: Path, watch: ClusterWatch | None
) -> None:
    """Train until the sweep is over. Tune stops while other drivers hold all that is left.

    The trials that need a whole GPU get a round of Tune to themselves, when no other can start.
    """
    pending = max(slots(config.resources), PENDING_ON_A_CLUSTER if config.options.address else 1)
    for first in scheduler.claims():
        alone = first.trial in scheduler.alone
        resources = {"cpu": config.resources.cpus, "gpu": 1 if alone else config.resources.gpus}
        relay = _Relay(scheduler, lambda: watch.look(config.resources) if watch else None)
        with environment(_VARIABLES | {"TUNE_MAX_PENDING_TRIALS_PG": str(pending)}):
            tuner = tune.Tuner(
                tune.with_resources(partial(train, worker=config), resources),
                tune_config=tune.TuneConfig(
                    search_alg=_ClaimSearcher(relay, first, alone),
                    scheduler=relay,
                    num_samples=-1,
                    reuse_actors=True,
                    trial_dirname_creator=lambda trial: trial.trial_id,
                ),
                run_config=tune.RunConfig(storage_path=str(scratch / "tune"), verbose=0),
            )
            try:
                tuner.fit()
            except tune.TuneError as error:
                raise ray_failed(error) from None
        relay.pass_on()


class _Relay(FIFOScheduler):
    """Collects what happens to Tune's trials for our scheduler.

    It is not a `tune.Callback`, since Tune spends seconds importing MLflow when it is given one.
    """

    def __init__(self, scheduler: Scheduler, on_step: Callable[[], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.scheduler = scheduler
        self._on_step = on_step
        self.in_flight = 0
        self._events: deque[Callable[[], None]] = deque()

    def __getstate__(self) -> dict[str, Any]:
        """Save nothing for Tune's `restore`, as the driver's pipes and locks cannot be pickled."""
        return {}

    def pass_on(self) -> None:
        """Pass the events to the scheduler. During an event, Tune would hide our errors."""
        while self._events:
            self._events.popleft()()

    def choose_trial_to_run(self, tune_controller: Any) -> Any:
        self.pass_on()  # Tune calls this once in each of its steps.
        self._on_step()
        return super().choose_trial_to_run(tune_controller)

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if "fraction" in result:
            self._add(self.scheduler.advanced, trial, result["fraction"])
        return self.CONTINUE

    def on_trial_complete(self, tune_controller: Any, trial: Any, result: Any) -> None:
        self.in_flight -= 1
        self._add(self.scheduler.returned, trial)

    def on_trial_error(self, tune_controller: Any, trial: Any) -> None:
        self.in_flight -= 1
        if text := trial.last_result.get("failure"):
            self._add(self.scheduler.crashed, trial, Failure.model_validate_json(text), "error")
            return
        report = Path(trial.error_file).read_text()
        node = trial.last_result.get("node")
        node_lost = _NODE_LOST.search(report) or (node and not is_alive(node))
        self._add(
            self.scheduler.crashed,
            trial,
            failure_from_death(report),
            "node" if node_lost else "death",
        )

    def _add(self, method: Callable[..., None], trial: Any, *arguments: Any) -> None:
        self._events.append(partial(method, trial.config["trial"], *arguments))


class _ClaimSearcher(Searcher):
    """Suggests to Tune the trials that our scheduler claims, beginning with `first`."""

    def __init__(self, relay: _Relay, first: Claim, alone: bool) -> None:
        super().__init__(metric="fraction", mode="max")
        self._relay = relay
        self._first: Claim | None = first
        self._alone = alone

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_relay"}

    def suggest(self, trial_id: str) -> Any:
        self._relay.pass_on()
        claim = self._first or self._relay.scheduler.next(self._alone)
        self._first = None
        if claim is None:
            return None if self._relay.in_flight else Searcher.FINISHED
        self._relay.in_flight += 1
        return {"trial": claim.trial, "claim": claim.number}

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """Do nothing. The relay tells our scheduler, which reads the score in the store."""

    def save(self, checkpoint_path: str) -> None:
        Path(checkpoint_path).touch()
