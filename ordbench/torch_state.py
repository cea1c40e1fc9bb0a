"""Keeps the caller's global torch settings out of our numbers, and ours out of the caller's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import torch


@contextmanager
def default_torch_state(threads: int | None = None) -> Iterator[None]:
    """Run with the same torch settings in every process, whatever the caller has set.

    They are those of a new process, except that cuDNN is deterministic and does not use TF32.
    Afterwards the caller has their own settings, thread count and random state back. This also
    works as a decorator.
    """
    with ExitStack() as stack:
        for switch in _SWITCHES:
            stack.enter_context(_switched(*switch))
        threads = threads or torch.get_num_threads()
        stack.enter_context(_switched(torch.get_num_threads, torch.set_num_threads, threads))
        if torch.get_default_device().type != "cpu":  # This context would slow every operation.
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(_own_random_state())
        yield


class _Switch(NamedTuple):
    """One of torch's global settings, with the value that we give it."""

    get: Callable[[], Any]
    set: Callable[[Any], Any]
    default: object


def _attribute(owner: object, name: str, default: object) -> _Switch:
    return _Switch(partial(getattr, owner, name), partial(setattr, owner, name), default)


def _autocast(device: str) -> _Switch:
    get, set_ = torch.is_autocast_enabled, torch.set_autocast_enabled
    return _Switch(partial(get, device), partial(set_, device), False)


def _matmul_precision() -> str:
    """Read this switch, which torch refuses to do once its newer ones say otherwise."""
    with suppress(RuntimeError):
        return torch.get_float32_matmul_precision()
    return "highest"


def _float32_precision(operation: Any) -> _Switch:
    def get() -> str:
        return "ieee" if operation.fp32_precision == "none" else operation.fp32_precision

    return _Switch(get, partial(setattr, operation, "fp32_precision"), "ieee")


def _cudnn_precision() -> tuple[bool, str, str]:
    """Read cuDNN's older switch for TF32, and the newer ones for convolutions and RNNs."""
    allows_tf32 = True
    with suppress(RuntimeError):  # torch refuses to read it while the newer ones say otherwise.
        allows_tf32 = _CUDNN.allow_tf32
    return allows_tf32, _CUDNN.conv.fp32_precision, _CUDNN.rnn.fp32_precision


def _set_cudnn_precision(values: tuple[bool, str, str]) -> None:
    """Set the older switch too, since `cudnn.flags` and `torch.export` read it."""
    _CUDNN.allow_tf32, _CUDNN.conv.fp32_precision, _CUDNN.rnn.fp32_precision = values


_MKLDNN: Any = torch.backends.mkldnn
_CUDNN: Any = torch.backends.cudnn
_SWITCHES = (
    _Switch(torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    _Switch(_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    *map(_float32_precision, (_MKLDNN.matmul, _MKLDNN.conv, torch.backends.cuda.matmul)),
    *map(_autocast, ("cpu", "cuda")),
    _attribute(_MKLDNN, "enabled", True),
    _attribute(_CUDNN, "enabled", True),
    # TF32 keeps 10 of float32's 23 bits, and only on newer GPUs. With it, a trial's precision
    # would depend on its node. A sweep that wants the speed asks for bfloat16, which ids record.
    _Switch(_cudnn_precision, _set_cudnn_precision, (False, "ieee", "ieee")),
    # A resumed trial, and each method of a pair, get the same kernels and the same order of sums.
    _attribute(_CUDNN, "benchmark", False),
    _attribute(_CUDNN, "deterministic", True),
)
"""The global settings that change numbers."""


@contextmanager
def _switched(get: Callable[[], Any], set_: Callable[[Any], Any], value: object) -> Iterator[None]:
    if (before := get()) != value:
        set_(value)
    try:
        yield
    finally:
        if get() != before:
            set_(before)


@contextmanager
def _own_random_state() -> Iterator[None]:
    """Restore the random state. An unused GPU gets only its seed back, so as not to start CUDA."""
    is_started = torch.cuda.is_initialized()
    seed = torch.initial_seed()
    with torch.random.fork_rng([torch.cuda.current_device()] if is_started else []):
        try:
            yield
        finally:
            if not is_started and torch.initial_seed() != seed:
                torch.cuda.manual_seed_all(seed)
