"""Trains a sweep's trials as Ray Tune trials, on a local Ray or on a cluster."""

from collections.abc import Iterator, Sequence

from ordbench.bench.cluster.local_ray import LocalRay
from ordbench.bench.resources.run_options import RunOptions, TrialResources
from ordbench.bench.running.executor import Executor
from ordbench.bench.running.preflight import BackboneCheck
from ordbench.bench.running.progress import Observer
from ordbench.bench.running.scheduler import Scheduler
from ordbench.bench.running.worker import WorkerConfig
from ordbench.bench.store.cohort_job import CohortJob
from ordbench.loopback import cluster_variables, environment, local_ray_variables


class RayExecutor(Executor):
    """Runs trials on Ray, which it imports only once `connect` has set Ray's variables."""

    def __init__(self, address: str | LocalRay, observer: Observer) -> None:
        super().__init__()
        self._note = observer.note
        self._address = self.enter_context(address) if isinstance(address, LocalRay) else address

    def connect(self, options: RunOptions) -> TrialResources:
        variables = cluster_variables() if options.address else local_ray_variables()
        self.enter_context(environment(variables))
        from ordbench.bench.cluster import capacity, connection, watch

        self._scratch = self.enter_context(connection.connect(self._address))
        self._watch = watch.ClusterWatch(self._note) if options.address else None
        return capacity.wait_for_node(options, self._note, self._watch)

    def at_once(self, resources: TrialResources) -> int:
        from ordbench.bench.cluster.nodes import slots

        return slots(resources)

    def check_nodes(
        self, config: WorkerConfig, driver: str, checks: list[BackboneCheck]
    ) -> set[str]:
        from ordbench.bench.cluster.nodes import check_nodes

        return check_nodes(config, driver, checks, self._note)

    def train(self, scheduler: Scheduler, config: WorkerConfig) -> None:
        from ordbench.bench.cluster.tune import run_trials

        run_trials(scheduler, config, self._scratch, self._watch)

    def score(self, jobs: Sequence[CohortJob], config: WorkerConfig) -> Iterator[None]:
        from ordbench.bench.cluster.cohort_tasks import score_all

        return score_all(jobs, config)
