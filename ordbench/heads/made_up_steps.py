"""Takes a method through its stages on made-up batches, for the checks and for planning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.heads.base import Batch, Head, Stage, Update


class MadeUpBackbone(nn.Module):
    """Takes (N, 3, H, W) images, or (N, width) features, to (N, width) features."""

    def __init__(self, width: int, scale: float) -> None:
        super().__init__()
        self.layer = nn.Linear(width, width)
        self.scale = scale

    def forward(self, inputs: Tensor) -> Tensor:
        pooled = F.adaptive_max_pool1d(inputs.flatten(1), self.layer.in_features)
        return self.scale * self.layer(pooled)


@dataclass(frozen=True)
class Step:
    """One update's loss on a made-up batch."""

    update: Update
    backbone: MadeUpBackbone
    loss: Tensor


def made_up_steps(
    head: Head,
    stages: Sequence[Stage],
    width: int,
    ranks: Tensor,
    shape: Sequence[int],
    scale: float = 1,
) -> Iterator[Step]:
    """Yield a step for each update. `shape` is one input's, and `scale` multiplies the features."""
    for stage in stages:
        trained = (stage.stand_in or head).train(head.training)
        if trained.prepare_images and stage.calls_prepare:
            with torch.no_grad():
                trained.prepare(torch.randn(trained.prepare_images, width))
        for update in stage.updates:
            backbone = MadeUpBackbone(width, scale)
            inputs = torch.rand(stage.views * len(ranks), *shape)
            loss = stage.loss(head, Batch(inputs, ranks.repeat(stage.views), backbone, stage.views))
            if not (isinstance(loss, Tensor) and loss.ndim == 0):
                raise TypeError("a training step has to return its loss as a scalar tensor")
            yield Step(update, backbone, loss)


def stray_stand_in(head: Head, stages: Sequence[Stage]) -> str:
    """Say why a stand-in's weights would be lost in a checkpoint, or return empty text."""
    for stand_in in (stage.stand_in for stage in stages):
        if stand_in and stand_in.state_dict() and stand_in not in head.modules():
            return f"the stand-in {type(stand_in).__name__} has to be an attribute of the head"
    return ""
