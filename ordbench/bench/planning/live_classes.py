"""Checks that a class from Python gives the same numbers as the source that its trials' ids cover.

A class in a running process may have been changed, or may read something that has. Its trials would
then either lose that change, or store its result under the id of the unchanged source.
"""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ordbench.errors import SettingError, describe_error
from ordbench.heads import Head, Stage, create_head
from ordbench.heads.made_up_steps import made_up_steps
from ordbench.heads.monitored import share_progress
from ordbench.plugins import Plugin
from ordbench.plugins.sources import module_name
from ordbench.plugins.values import differing, plain_values
from ordbench.scoring.conformance import made_up
from ordbench.torch_state import default_torch_state

WIDTH = 16
PROGRESS = (0.0, 0.25, 0.5, 0.75, 1.0)


@dataclass(frozen=True)
class Shapes:
    """What a task gives its components."""

    rank_counts: Sequence[int]
    image_size: tuple[int, int]

    @property
    def ranks(self) -> Tensor:
        return torch.arange(4 * len(self.rank_counts)) % len(self.rank_counts)


class LiveClass:
    """A class that was given from Python, beside the one that its saved source defines."""

    def __init__(self, kind: str, live: type, plugin: Plugin) -> None:
        self._probe = _PROBES[kind]
        self._live = live
        self._saved = plugin.load_afresh()
        self._modules = {*map(module_name, plugin.sources().files)}
        self._in_source = plain_values(self._saved, self._modules)
        self._compared: set[str] = set()

    def require_same(self, config: object, shapes: Shapes) -> None:
        """Refuse the class if the two differ on a fixed batch, or in a plain value."""
        if (key := repr((config, shapes))) in self._compared:
            return
        self._compared.add(key)
        live = _numbers(self._probe, self._live, config, shapes)
        saved = _numbers(self._probe, self._saved, config, shapes)
        changed = differing(plain_values(self._live, self._modules), self._in_source)
        # The class's own code may fill a cache or count its calls.
        changed_by_running = differing(plain_values(self._saved, self._modules), self._in_source)
        if names := changed - changed_by_running:
            raise self._refusal(f"its source gives another {min(names)!r}")
        try:
            torch.testing.assert_close(live, saved, rtol=1e-6, atol=0, equal_nan=True)
        except AssertionError:
            raise self._refusal("it gives other numbers than its source does") from None

    def _refusal(self, how: str) -> SettingError:
        return SettingError(
            (),
            f"the class {self._live.__name__} in this process is not what its source defines: "
            f"{how}. A trial's id covers only the source. Write the change into it, or pass "
            "values as options of its Config. If you have edited a file, reload it",
        )


Probe = Callable[[Any, Any, Shapes], Iterator[Any]]


def _numbers(probe: Probe, cls: object, config: object, shapes: Shapes) -> dict[str, Tensor]:
    """Collect what a probe yields. If it fails, the error is part of the outcome."""
    numbers = {}
    with _seeded():
        try:
            for step, value in enumerate(probe(cls, config, shapes)):
                if value is not None:
                    numbers[str(step)] = torch.as_tensor(value).detach().clone()
        except Exception as error:  # Planning reports a fault that both versions have.
            numbers[describe_error(error).partition(":")[0]] = torch.zeros(())
    return numbers


@contextmanager
def _seeded() -> Iterator[None]:
    of_python = random.getstate()
    of_numpy = np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        with default_torch_state():
            torch.manual_seed(0)
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)


def _with_gradients(value: Tensor, inputs: Tensor, module: nn.Module) -> Iterator[Tensor | None]:
    yield value
    tensors = [inputs, *(tensor for tensor in module.parameters() if tensor.requires_grad)]
    if value.requires_grad:
        yield from torch.autograd.grad(value.square().sum(), tensors, allow_unused=True)


def _probe_stages(
    owner: nn.Module, head: Head, stages: Sequence[Stage], shapes: Shapes
) -> Iterator[Any]:
    for stage in stages:
        groups = [group for update in stage.updates for group in update.parameters]
        yield [number for g in groups for number in (g.rate_factor, g.decay, len(g.tensors))]
        yield [stage.views, stage.share, stage.rate_factor, stage.keep == "last"]
        yield list(repr(stage.augment).encode())
    # A step may take only images, or only features.
    for shape, progress in itertools.product([(WIDTH,), (3, 16, 16)], PROGRESS):
        share_progress(owner, torch.tensor(progress))
        try:
            for step in made_up_steps(head, stages, WIDTH, shapes.ranks, shape, 4 * progress + 1):
                yield from _with_gradients(step.loss, step.backbone.layer.weight, owner)
        except Exception as error:
            yield list(type(error).__name__.encode())


def _probe_feature_method(cls: Any, config: object, shapes: Shapes) -> Iterator[Any]:
    method = cls(WIDTH, shapes.rank_counts, config)
    head = create_head("softmax", WIDTH, shapes.rank_counts)
    yield from _probe_stages(method, head, method.stages(head), shapes)


def _probe_head(cls: Any, config: object, shapes: Shapes) -> Iterator[Any]:
    head = cls(WIDTH, shapes.rank_counts, config)
    ranks = shapes.ranks
    yield from _probe_stages(head, head, head.stages(), shapes)
    features = torch.randn(len(ranks), WIDTH)
    with torch.no_grad():
        if head.eval().calibrates:
            head.calibrate(features, lambda predicted: -float((predicted - ranks).abs().sum()))
        prediction = head.predict(features)
    yield from vars(prediction).values()


def _probe_loss(cls: Any, config: object, shapes: Shapes) -> Iterator[Any]:
    loss = cls(shapes.rank_counts, config)
    ranks = shapes.ranks
    for progress in PROGRESS:
        loss.progress.fill_(progress)
        logits = (4 * progress + 1) * torch.randn(len(ranks), loss.num_ranks, requires_grad=True)
        yield from _with_gradients(loss(logits.log_softmax(1), ranks), logits, loss)
    yield loss.weighted(logits.log_softmax(1), ranks, torch.rand(loss.num_ranks))


def _probe_backbone(cls: Any, config: object, shapes: Shapes) -> Iterator[Any]:
    backbone = cls(shapes.image_size, config)
    images = torch.rand(2, 3, *shapes.image_size)
    with torch.no_grad():
        backbone.prepare([images])
    yield from _with_gradients(backbone.train()(images.requires_grad_()), images, backbone)
    yield backbone.eval()(images)


def _probe_augmentation(cls: Any, config: object, shapes: Shapes) -> Iterator[Any]:
    augment = cls(len(shapes.rank_counts), config)
    ranks = shapes.ranks[:16]
    for _ in range(4):
        yield from augment(torch.rand(len(ranks), 3, *shapes.image_size), ranks.clone())


def _probe_metric(cls: Any, config: object, shapes: Shapes) -> Iterator[Any]:
    predictions = made_up(1, len(shapes.rank_counts))
    for predicted in (predictions.predicted, predictions.predicted[::-1]):
        yield float(cls(config)(predictions.rank.copy(), predicted.copy(), predictions.probs))


_PROBES: dict[str, Probe] = {
    "head": _probe_head,
    "loss": _probe_loss,
    "feature method": _probe_feature_method,
    "backbone": _probe_backbone,
    "augmentation": _probe_augmentation,
    "metric": _probe_metric,
}
