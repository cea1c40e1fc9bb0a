"""Finds out which of this machine's GPUs torch can train on, and turns to the CPU if none."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from ordbench.bench.resources.run_options import RunOptions
from ordbench.errors import InputError

PROBE_SECONDS = 180
BUILD_REMEDY = "Install a build of torch that suits the card and its driver."
_GPU_DEVICES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


@dataclass(frozen=True)
class Gpus:
    names: tuple[str, ...] = ()
    """The GPUs that trials can use. There are none if any one fails, as Ray would hand it out."""
    problem: str = ""
    """Why a GPU that is there cannot be used, with the remedy."""


def has_gpu_hardware() -> bool:
    """Look for a real GPU, since Ray also hands out those that were only declared to it."""
    return any(Path(device).exists() for device in _GPU_DEVICES)


def probe(variables: Mapping[str, str]) -> Gpus:
    """Try each GPU in a new process. That may crash or hang, and leaves no memory taken."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("gpu_probe.py"))]
    try:
        done = subprocess.run(
            command, env=variables, capture_output=True, timeout=PROBE_SECONDS, check=True
        )
    except subprocess.SubprocessError:
        return Gpus(problem=f"torch crashes or hangs when it uses the GPU. {BUILD_REMEDY}")
    found = json.loads(done.stdout.splitlines()[-1])
    if not found["problem"]:
        return Gpus(tuple(found["names"]))
    if any(found["names"]):
        failing = found["names"].index(None)
        return Gpus(
            problem=f"torch cannot use GPU {failing} ({found['problem']}). "
            "Name the GPUs that work in CUDA_VISIBLE_DEVICES."
        )
    return Gpus(problem=f"torch cannot use the GPU ({found['problem']}). {BUILD_REMEDY}")


@cache
def gpus_here() -> Gpus:
    import torch

    if platform.system() == "Darwin" and platform.machine() == "arm64":
        return Gpus(problem="ordbench does not train on Apple's GPU.")
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not (has_gpu_hardware() or torch.cuda.device_count()):
        return Gpus()
    return probe(os.environ)


def for_gpus_here(options: RunOptions, note: Callable[[str], None]) -> RunOptions:
    """Turn to the CPU if no GPU works, whatever Ray advertises. Refuse if a GPU was asked for."""
    gpus = gpus_here()
    if gpus.names or options.gpus_per_trial == 0:
        return options
    if options.gpus_per_trial:
        raise InputError(
            f"--gpus-per-trial asks for a GPU, but {gpus.problem or 'this machine has none.'} "
            "To train on the CPU, leave that flag out."
        )
    if gpus.problem:
        note(f"Warning: {gpus.problem} The trials train on the CPU.")
    return replace(options, gpus_per_trial=0)
