"""Replays a training step as a CUDA graph, which takes one launch in place of hundreds."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from ordbench.data.loading.batches import Batch
from ordbench.errors import describe_error

Step = Callable[[Batch], Tensor]
WARM_UP_STEPS = 3
"""The warm-up steps are real ones. They create the optimisers' state and let cuDNN pick kernels."""
_WAITING_TAGS = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}


class HostWatch(TorchDispatchMode):
    """Notes each operation for which the host would have to wait, or that copies from it."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.waits: set[str] = set()

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        name = func.overloadpacket.__name__
        result = func(*args, **(kwargs or {}))
        if name in ("index", "index_put", "index_put_"):
            waits = any(index is not None and index.dtype == torch.bool for index in args[1])
        elif name in ("_to_copy", "copy_"):
            source = args[1] if name == "copy_" else args[0]
            waits = result.device != source.device
        else:
            waits = bool(_WAITING_TAGS.intersection(func.tags)) or name == "_linalg_check_errors"
        if waits or (name == "lift_fresh" and result.ndim):
            self.waits.add(name)
        return result


class GraphedStep:
    """Calls `step` a few times, and from then on replays its kernels on each new batch.

    A step that waits for the device, or whose recording fails, goes on being called.
    """

    def __init__(self, step: Step) -> None:
        self._step = step
        self._calls = 0
        self.problem = ""
        """Why the step is not replayed, once that is known."""
        self._recorded: tuple[torch.cuda.CUDAGraph, Batch, Tensor] | None = None
        self._stream = torch.cuda.Stream()

    def __call__(self, batch: Batch) -> Tensor:
        self._calls += 1
        if self._calls <= WARM_UP_STEPS:
            return self._warm_up(batch)
        if self._recorded is None and not self.problem:
            self._record(batch)
        if self._recorded is None:
            return self._step(batch)
        graph, inputs, losses = self._recorded
        for fixed, new in zip(inputs, batch, strict=True):
            fixed.copy_(new)
        graph.replay()
        return losses.clone()

    def _warm_up(self, batch: Batch) -> Tensor:
        watch = HostWatch()
        with self._on_recorded_stream(), watch:
            losses = self._step(batch)
        if watch.waits and self._calls == WARM_UP_STEPS:  # An earlier step may set things up.
            self.problem = f"a step waits for the GPU (in {', '.join(sorted(watch.waits))})"
        return losses

    def _record(self, batch: Batch) -> None:
        """Try to record the step. That runs no kernel, so a failure leaves the weights intact."""
        graph = torch.cuda.CUDAGraph()
        inputs = Batch(*(tensor.clone() for tensor in batch))
        # Other threads go on pinning memory.
        recording = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        try:
            # A recording that fails does not switch back from its stream, so the outer block does.
            with torch.cuda.stream(self._stream), recording:
                losses = self._step(inputs)
        except RuntimeError as error:
            graph.reset()  # This frees its pool of memory.
            cause = error.__context__ or error  # Ending a broken recording raises a second error.
            self.problem = f"recording a step failed ({describe_error(cause)})"
        else:
            self._recorded = graph, inputs, losses

    @contextmanager
    def _on_recorded_stream(self) -> Iterator[None]:
        """Run on the stream that will be recorded, since autograd ties its nodes to a stream."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.current_stream().wait_stream(self._stream)
