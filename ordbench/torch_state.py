"""Keeps the caller's global torch settings out of our numbers, and ours out of the caller's."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch


@contextmanager
def default_torch_state(threads: int | None = None) -> Iterator[None]:
    """Run with the settings that torch has in a new process, as on a worker.

    Afterwards the caller has their own settings, thread count and random state back. This also
    works as a decorator.
    """
    with ExitStack() as stack:
        for get, set_, default in _SWITCHES:
            stack.enter_context(_switched(get, set_, default))
        threads = threads or torch.get_num_threads()
        stack.enter_context(_switched(torch.get_num_threads, torch.set_num_threads, threads))
        if torch.get_default_device().type != "cpu":  # This context would slow every operation.
            stack.enter_context(torch.device("cpu"))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(_own_random_state())
        yield


def _attribute(owner: object, name: str, default: object) -> tuple[Any, Any, object]:
    return partial(getattr, owner, name), partial(setattr, owner, name), default


def _autocast(device: str) -> tuple[Any, Any, object]:
    get, set_ = torch.is_autocast_enabled, torch.set_autocast_enabled
    return partial(get, device), partial(set_, device), False


def _matmul_precision() -> str:
    """torch refuses to read this switch once its newer ones, which follow, say otherwise."""
    with suppress(RuntimeError):
        return torch.get_float32_matmul_precision()
    return "highest"


def _float32_precision(operation: Any) -> tuple[Any, Any, object]:
    def get() -> str:
        return "ieee" if operation.fp32_precision == "none" else operation.fp32_precision

    return get, partial(setattr, operation, "fp32_precision"), "ieee"


_MKLDNN: Any = torch.backends.mkldnn
_SWITCHES: tuple[tuple[Any, Any, object], ...] = (
    (torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    (_matmul_precision, torch.set_float32_matmul_precision, "highest"),
    *map(_float32_precision, (_MKLDNN.matmul, _MKLDNN.conv, torch.backends.cuda.matmul)),
    *map(_autocast, ("cpu", "cuda")),
    _attribute(_MKLDNN, "enabled", True),
    _attribute(torch.backends.cudnn, "enabled", True),
    _attribute(torch.backends.cudnn, "benchmark", False),
)
"""How to read and to set each global setting that changes numbers, and its value at the start."""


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
    """Saving a GPU's random state would start CUDA, so an unused GPU only gets its seed back."""
    is_started = torch.cuda.is_initialized()
    seed = torch.initial_seed()
    with torch.random.fork_rng([torch.cuda.current_device()] if is_started else []):
        try:
            yield
        finally:
            if not is_started and torch.initial_seed() != seed:
                torch.cuda.manual_seed_all(seed)
