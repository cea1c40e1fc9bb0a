"""Joining the local Ray, or a cluster with this copy of the package."""

import logging
import os
import signal
import socket
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._private import ray_constants

from ordbench.bench.cluster.local_ray import LocalRay
from ordbench.errors import InputError, StepError
from ordbench.loopback import NO_TELEMETRY, scratch_folder
from ordbench.versions import copy_package

TOKEN_REMEDY = "Put the cluster's token in RAY_AUTH_TOKEN or in ~/.ray/auth_token."
_QUIET: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
_SET_IN_A_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"


@contextmanager
def connect(address: str | LocalRay) -> Iterator[Path]:
    """Connect to Ray while the block runs, and yield a scratch folder."""
    with scratch_folder() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="ray")
        on_terminate = signal.getsignal(signal.SIGTERM)
        try:
            if isinstance(address, LocalRay):
                _join_local(address)
            else:
                _join(address, scratch)
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_terminate)  # Ray's handler aborts the process.
            for name in ("ray", "ray.tune"):
                logging.getLogger(name).setLevel(logging.CRITICAL)
            yield scratch
        except ray.exceptions.RayError as error:
            raise ray_failed(error) from None
        finally:
            ray.shutdown()


def ray_failed(error: Exception) -> StepError:
    reason = str(error.__cause__ or error).strip().partition("\n")[0]
    return StepError(f"Ray failed ({reason}). Finished trials are kept; run again.")


def _join_local(local_ray: LocalRay) -> None:
    if ray_constants.ENABLE_RAY_CLUSTER:
        raise InputError(
            "Ray was imported before ordbench could keep it on loopback. "
            "Set RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it, or run in-process."
        )
    # The hook runs before a worker imports Tune, and so speeds that up too.
    runtime = {"worker_process_setup_hook": "ordbench.process.collect_less_often"}
    ray.init(local_ray.address(), runtime_env=runtime, **_QUIET)


def _join(address: str, scratch: Path) -> None:
    if address == "local":  # Ray would start a cluster with its outward defaults on.
        raise InputError("--address local: leave --address out to run on this machine.")
    if "://" in address:
        raise InputError(
            f"--address {address}: give the dashboard's URL, or on a node host:port or auto."
        )
    runtime = None
    if _SET_IN_A_JOB not in os.environ:  # A job has brought the package along.
        _require_open_port(address)
        runtime = {"py_modules": [str(copy_package(scratch))], "env_vars": NO_TELEMETRY}
    try:
        ray.init(address, runtime_env=runtime, **_QUIET)
    except ray.exceptions.AuthenticationError:
        raise InputError(f"Ray at {address} wants its token. {TOKEN_REMEDY}") from None
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"--address: cannot join Ray at {address}: {error}") from None


def _require_open_port(address: str) -> None:
    """Fail at once, where Ray would try a closed port for many minutes."""
    host, _, port = address.rpartition(":")
    if address != "auto":
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError) as error:
            raise InputError(
                f"--address: nothing answers at {address} ({error}). Give the head's host:port."
            ) from None
