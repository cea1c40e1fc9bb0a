"""A stand-in for CUDA graphs, with which the graphs mode can be tried on a CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


class Tape(TorchDispatchMode):
    """Repeats the recorded operations on the same tensors, and none of the Python around them."""

    replays = 0

    def __init__(self) -> None:
        super().__init__()
        self.operations = []
        self.has_run = True

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if func.namespace != "profiler":
            self.operations.append((func, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self) -> None:
        Tape.replays += 1
        for func, args, kwargs, result in () if self.has_run else self.operations:
            again = func(*args, **kwargs)
            for old, new in zip(tree_leaves(result), tree_leaves(again), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)
        self.has_run = False  # Recording a real graph runs nothing.

    def reset(self) -> None:
        self.operations.clear()


class Stream:
    """Only keeps track of which stream is the current one."""

    current: "Stream"

    def wait_stream(self, other: "Stream") -> None:
        """Do nothing, since a CPU runs each operation at once."""

    def __enter__(self) -> None:
        self.before = Stream.current
        Stream.current = self

    def __exit__(self, *error: object) -> None:
        Stream.current = self.before


@contextmanager
def recording(tape: Tape, stream: Stream, **options: object) -> Iterator[None]:
    """Record on a stream. After a failure that stays the current one, as in `torch.cuda.graph`."""
    before = Stream.current
    Stream.current = stream
    with tape:
        yield
    Stream.current = before


@contextmanager
def graphs_on(device: str) -> Iterator[None]:
    """On the CPU, put tapes in the place of CUDA graphs. On a GPU, change nothing."""
    Stream.current = Stream()
    stand_ins = {
        "Stream": Stream,
        "current_stream": lambda: Stream.current,
        "stream": lambda stream: stream,
        "CUDAGraph": Tape,
        "graph": recording,
    }
    with mock.patch.multiple(torch.cuda, **stand_ins) if device == "cpu" else nullcontext():
        yield
