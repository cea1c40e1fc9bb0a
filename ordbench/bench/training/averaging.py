"""An exponential moving average of a model's weights and batch statistics."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from ordbench.bench.model import snapshot


class WeightAverage:
    """Averages a model's weights over its steps, with the most weight on the latest.

    After t steps, step s has a share in proportion to decay^(t − s). The shares sum to 1 over the
    steps made, so a short run is not held back by its initial weights.
    """

    def __init__(self, model: nn.Module, decay: float, fixed: tuple[str, ...] = ()) -> None:
        """`fixed` are the prefixes of tensors that never change, and so need no average."""
        self._model = model
        self._decay = decay
        self._steps = 0
        self._average = {
            name: tensor.clone()
            for name, tensor in model.state_dict().items()
            if tensor.is_floating_point()
            and tensor.isfinite().all()  # A mask may hold −inf.
            and not name.startswith(fixed)
        }
        self._parameters = dict(model.named_parameters())
        self._has_buffers = not self._average.keys() <= self._parameters.keys()

    def update(self) -> None:
        """Add the model's present weights to the average."""
        self._steps += 1
        newest_share = (1 - self._decay) / (1 - self._decay**self._steps)
        # A state dict is slow to make, but a module may replace its buffers in any step.
        state = self._model.state_dict() if self._has_buffers else self._parameters
        current = [state[name] for name in self._average]
        with torch.no_grad():
            torch._foreach_lerp_([*self._average.values()], current, newest_share)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Put the average into the model for a while. Training then goes on where it was."""
        trained = snapshot(self._model)
        self._model.load_state_dict(trained | self._average)
        yield
        self._model.load_state_dict(trained)

    def state(self) -> dict[str, Tensor]:
        weights = {f"of.{name}": tensor.contiguous() for name, tensor in self._average.items()}
        return {"steps": torch.tensor(self._steps), **weights}

    def load(self, state: dict[str, Tensor]) -> None:
        self._steps = int(state["steps"])
        for name, tensor in self._average.items():
            tensor.copy_(state[f"of.{name}"])
