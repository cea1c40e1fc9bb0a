"""Runs a frozen backbone's convolutions on small maps as products with a fixed matrix.

On small images, a ResNet's last maps have no more pixels than its kernels. There the matrix needs
no more multiplications than the convolution, and on a CPU takes a half to a ninth of the time.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def multiply_small_maps(frozen: nn.Module) -> None:
    """Speed up `frozen` in place. Afterwards its weights must not change or move to a GPU."""
    for layer in frozen.modules():
        if type(layer) is nn.Conv2d and "forward" not in vars(layer):
            pads_with_zeros = layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
            if pads_with_zeros and layer.groups == 1 and layer.weight.is_cpu:
                layer.forward = _ConvolutionByMatrix(layer)  # type: ignore[method-assign]


class _ConvolutionByMatrix:
    def __init__(self, layer: nn.Conv2d) -> None:
        self._layer = layer
        self._matrices: dict[torch.Size, Tensor] = {}

    def __call__(self, input: Tensor) -> Tensor:
        layer = self._layer
        size = input.shape[2:]
        if input.ndim != 4 or size.numel() > min(math.prod(layer.kernel_size), 9):
            return nn.Conv2d.forward(layer, input)
        if size not in self._matrices:
            self._matrices[size] = _matrix(layer, size)
        matrix = self._matrices[size]
        output = F.linear(input.permute(0, 2, 3, 1).flatten(1), matrix.flatten(0, 2))
        output = output.unflatten(1, matrix.shape[:3])
        return (output if layer.bias is None else output.add_(layer.bias)).permute(0, 3, 1, 2)


def _matrix(layer: nn.Conv2d, size: torch.Size) -> Tensor:
    """Build the (H', W', C', H·W·C) matrix, by tracing which weight joins which two pixels."""
    taps = layer.weight.flatten(2)
    pixels = torch.eye(size.numel(), dtype=taps.dtype).view(-1, 1, *size)
    single = torch.eye(taps.shape[2], dtype=taps.dtype).view(-1, 1, *layer.kernel_size)
    with torch.autocast("cpu", enabled=False):
        meets = F.conv2d(pixels, single, None, layer.stride, layer.padding, layer.dilation)
        return torch.einsum("pthw,oit->hwopi", meets, taps).flatten(3).contiguous()
