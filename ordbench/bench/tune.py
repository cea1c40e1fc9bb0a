"""Trials as Ray Tune trials. The only module that imports Ray.

Tune only schedules. Its results and `Tuner.restore` are not used: the store says what is done.
"""

import logging
import os
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray._private import ray_constants

from ordbench.bench.loopback import environment, scratch_folder, stand_in_home
from ordbench.bench.machine import Machine
from ordbench.bench.plan import Plan
from ordbench.bench.store import Store
from ordbench.bench.trial import Trial
from ordbench.errors import InputError, StepError
from ordbench.remote import locate

REPORT_SECONDS = 1.0  # A report stalls its trial until the driver answers.
_TUNE_VARIABLES = {
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # Its handler swallows the first Ctrl-C.
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",
}


@dataclass(frozen=True)
class Cluster:
    cpus: int
    gpus: float
    loader_workers: int
    """These three are a trial's."""
    scratch: Path
    home: str | None
    """What a private Ray's trials restore as their home folder."""

    def run(
        self,
        plan: Plan,
        trials: Sequence[Trial],
        store: Store,
        on_progress: Callable[[Trial, float], None],
        on_end: Callable[[Trial, BaseException | None], None],
    ) -> None:
        """Run all trials. One that crashes is tried once more, in a new process."""
        by_id = {trial.id: trial for trial in trials}
        paths = {digest: data.path for digest, data in plan.data.items()}
        trainable = tune.with_parameters(
            _train, trials=by_id, paths=paths, location=store.location, cluster=self
        )
        tune.Tuner(
            tune.with_resources(trainable, {"cpu": self.cpus, "gpu": self.gpus}),
            param_space={"trial": tune.grid_search(list(by_id))},
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(
                storage_path=str(self.scratch / "tune"),
                failure_config=tune.FailureConfig(max_failures=1),
                callbacks=[_Relay(by_id, on_progress, on_end)],
                verbose=0,
            ),
        ).fit()


@contextmanager
def connect(machine: Machine) -> Iterator[Cluster]:
    """Join `machine.address`, or start a private Ray that ends with the block."""
    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    with scratch_folder() as scratch, environment(_TUNE_VARIABLES), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            if machine.address is None:
                _start_private(scratch, quiet)
            else:
                _join(machine.address, quiet)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray's handler aborts the process.
            for name in ("ray", "ray.tune"):
                logging.getLogger(name).setLevel(logging.CRITICAL)
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            home = str(Path.home()) if machine.address is None else None
            yield Cluster(
                machine.cpus_per_trial,
                machine.gpus_on(nodes),
                machine.loader_workers,
                scratch,
                home,
            )
        except (tune.TuneError, ray.exceptions.RayError) as error:
            reason = str(error.__cause__ or error).strip().partition("\n")[0]
            raise StepError(
                f"Ray failed ({reason}). Finished trials are kept; run again."
            ) from None
        finally:
            ray.shutdown()


def _start_private(scratch: Path, options: dict[str, Any]) -> None:
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise InputError(
            "Ray was imported before ordbench could keep it on loopback. "
            "Set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it."
        )
    with stand_in_home(scratch):
        ray.init("local", include_dashboard=False, _temp_dir=str(scratch), **options)


def _join(address: str, options: dict[str, Any]) -> None:
    if address == "local":  # Ray would start a cluster with its outward defaults on.
        raise InputError("--address local: leave --address out to run on this machine.")
    try:
        ray.init(address, **options)
    except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
        raise InputError(f"--address: cannot join Ray at {address}: {error}") from None


def _train(
    config: dict[str, str],
    trials: dict[str, Trial],
    paths: dict[str, str],
    location: str,
    cluster: Cluster,
) -> None:
    if cluster.home is not None:
        os.environ["HOME"] = cluster.home
    # These libraries look for their caches when imported, so the home folder comes first.
    from ordbench.bench.execute import run_trial
    from ordbench.data.manifest import Dataset

    reported = 0.0

    def report(share: float) -> None:
        nonlocal reported
        if time.time() - reported >= REPORT_SECONDS:
            tune.report({"share": share})
            reported = time.time()

    trial = trials[config["trial"]]
    dataset = Dataset.open(locate(paths[trial.dataset]))
    device = "cuda" if cluster.gpus else "cpu"
    run_trial(trial, dataset, Store(location), device, cluster.cpus, report, cluster.loader_workers)


class _Relay(tune.Callback):
    def __init__(
        self,
        trials: dict[str, Trial],
        on_progress: Callable[[Trial, float], None],
        on_end: Callable[[Trial, BaseException | None], None],
    ) -> None:
        self.trials, self.on_progress, self.on_end = trials, on_progress, on_end

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for `restore`, but the driver's pipes and locks cannot be."""
        return {}

    def on_trial_result(
        self, iteration: int, trials: Any, trial: Any, result: dict[str, Any], **info: Any
    ) -> None:
        self.on_progress(self.trials[trial.config["trial"]], result["share"])

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.on_end(self.trials[trial.config["trial"]], None)

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        # `trial.get_error` looks in Tune's storage, which the error has not reached yet.
        try:
            error = ray.cloudpickle.loads(Path(trial.pickled_error_file).read_bytes())
        except Exception:  # There is no such file, or this error does not survive pickling.
            error = RuntimeError(Path(trial.error_file).read_text())
        self.on_end(self.trials[trial.config["trial"]], error)
