"""The Ray Jobs API, with errors worded for users."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import ray
from ray.job_submission import JobSubmissionClient

from ordbench.bench.cluster.connection import TOKEN_REMEDY
from ordbench.bench.store.leases import JOB_VARIABLE
from ordbench.errors import InputError, StepError, describe_error
from ordbench.loopback import NO_TELEMETRY, environment

POLL_SECONDS = 1.0
_VARIABLES = NO_TELEMETRY | {"RAY_JOB_STOP_WAIT_TIME_S": "30"}  # To bring MLflow up to date.


@dataclass(frozen=True)
class JobState:
    state: str
    """pending, running, stopped, succeeded or failed; or unknown, after the head's restart."""
    exit_status: int | None = None
    message: str = ""

    @property
    def is_active(self) -> bool:
        return self.state in ("pending", "running")

    @property
    def reason(self) -> str:
        """Why the job failed, in one line."""
        errors = [line for line in self.message.splitlines() if line.startswith("Error: ")]
        reason = errors[0].removeprefix("Error: ") if errors else self.message.partition("\n")[0]
        return reason.partition(", last available logs")[0]

    def __str__(self) -> str:
        if self.state == "failed":
            return f"failed ({self.reason}); `ordbench logs` says more"
        return self.state


class Jobs:
    def __init__(self, address: str) -> None:
        self.address = address
        for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # Ray would let RAY_ADDRESS override the address that it is given.
        with self._explaining_errors(), environment({"RAY_API_SERVER_ADDRESS": address}):
            self._client = JobSubmissionClient(address)

    def submit(self, job: str, entrypoint: str, folder: Path) -> None:
        """Start a job. Only `folder` is uploaded, and none of this machine's environment."""
        runtime = {"working_dir": str(folder), "env_vars": _VARIABLES | {JOB_VARIABLE: job}}
        with self._explaining_errors():
            self._client.submit_job(entrypoint=entrypoint, submission_id=job, runtime_env=runtime)

    def state(self, job: str) -> JobState:
        with self._explaining_errors():
            try:
                info = self._client.get_job_info(job)
            except RuntimeError as error:
                if "status code 404" in str(error):
                    return JobState("unknown")
                raise
        return JobState(info.status.value.lower(), info.driver_exit_code, info.message or "")

    def logs(self, job: str, follow: bool) -> Iterator[str]:
        """Yield the log in pieces. Ray's own stream may miss the last line, so this polls."""
        if self.state(job).state == "unknown":
            raise StepError(f"Ray at {self.address} does not know {job}; was its head restarted?")
        shown = 0
        while True:
            active = self.state(job).is_active
            with self._explaining_errors():
                text = self._client.get_job_logs(job)
            yield text[shown:]
            shown = max(shown, len(text))
            if not (follow and active):
                return
            time.sleep(POLL_SECONDS)

    def stop(self, job: str) -> None:
        """Stop a job, and wait until it has ended."""
        with self._explaining_errors():
            self._client.stop_job(job)
        while self.state(job).is_active:
            time.sleep(POLL_SECONDS / 4)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except ray.exceptions.AuthenticationError:
            raise InputError(f"Ray at {self.address} wants its token. {TOKEN_REMEDY}") from None
        except OSError:
            raise StepError(
                f"no Ray dashboard answers at {self.address}. Check --address and any tunnel, "
                "such as `ray dashboard ray_cluster.yaml`; the port is usually 8265."
            ) from None
        except (RuntimeError, ValueError) as error:
            raise StepError(f"Ray at {self.address} refused ({describe_error(error)}).") from None
