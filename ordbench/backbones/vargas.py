"""The two networks in Table 1 of Vargas, Gutiérrez and Hervás-Martínez, "Cumulative link models for
deep ordinal classification". Every convolution is followed by an ELU and then by batch norm."""

from abc import abstractmethod
from collections.abc import Iterable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ordbench.backbones.base import Backbone, Standardise
from ordbench.errors import InputError

Scaling = Literal["unit", "standardised"]


def _convolution(channels: int, width: int, size: int, stride: int = 1, pad: int = 0) -> nn.Module:
    convolution = nn.Conv2d(channels, width, size, stride, pad)
    nn.init.kaiming_normal_(convolution.weight)
    nn.init.zeros_(convolution.get_parameter("bias"))
    return nn.Sequential(convolution, nn.ELU(), nn.BatchNorm2d(width))


class _Residual(nn.Module):
    """Two 3 × 3 convolutions beside a shortcut that subsamples and adds channels of zeros."""

    def __init__(self, channels: int, width: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.added = width - channels
        self.layers = nn.Sequential(
            _convolution(channels, width, 3, stride, pad=1), _convolution(width, width, 3, pad=1)
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = F.pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, 0, self.added))
        return self.layers(x) + shortcut


class _VargasNetwork(Backbone):
    """A network with one module for each row of the paper's table, and a mean over positions."""

    smallest_side: int

    class Config(Backbone.Config):
        scaling: Scaling = "unit"
        """`unit` leaves pixels in [0, 1]; `standardised` gives the training set mean 0 and SD 1."""

    def __init__(self, image_size: tuple[int, int], config: Config) -> None:
        super().__init__(image_size, config)
        if min(image_size) < self.smallest_side:
            raise InputError(
                f"this network needs images of {self.smallest_side} pixels or more per side, not "
                f"{image_size[0]} × {image_size[1]}. Add a resize to data.augment."
            )
        self.scaling = config.scaling
        self.standardise = Standardise([0.0], [1.0])
        self.layers = nn.Sequential(*self.rows())

    @abstractmethod
    def rows(self) -> Iterable[nn.Module]: ...

    def prepare(self, images: Iterable[Tensor]) -> None:
        if self.scaling == "unit":
            return
        count = 0
        total = squares = torch.zeros((), dtype=torch.float64)
        for batch in images:
            count += batch.numel()
            total = total + batch.sum(dtype=torch.float64)
            squares = squares + batch.square().sum(dtype=torch.float64)
        mean = total / count
        self.standardise.mean.copy_(mean)
        self.standardise.std.copy_((squares / count - mean**2).clamp_min(1e-6).sqrt())

    def forward(self, images: Tensor) -> Tensor:
        return self.layers(self.standardise(images)).mean((2, 3))


class VargasCNN(_VargasNetwork):
    """The retinopathy network, for 128 px."""

    out_features = 128
    smallest_side = 124

    def rows(self) -> Iterable[nn.Module]:
        for channels, width in ((3, 32), (32, 64), (64, 128), (128, 128)):
            yield nn.Sequential(_convolution(channels, width, 3), _convolution(width, width, 3))
            yield nn.MaxPool2d(2)
        yield _convolution(128, 128, 4)


class VargasResNet(_VargasNetwork):
    """The Adience network, for 224 px.

    The table's filter counts are twice its output widths. The widths hold here, as in the authors'
    code.
    """

    out_features = 256
    smallest_side = 5

    class Config(_VargasNetwork.Config):
        scaling: Scaling = "standardised"

    def rows(self) -> Iterable[nn.Module]:
        yield _convolution(3, 32, 7, stride=2, pad=3)
        yield nn.MaxPool2d(3, stride=2)
        for width in (32, 64, 128, 256):
            if width > 32:
                yield _Residual(width // 2, width, stride=2)
            yield nn.Sequential(*(_Residual(width, width, stride=1) for _ in range(2)))
