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
        self._products: dict[tuple[torch.Size, bool], _Product] = {}

    def __call__(self, input: Tensor) -> Tensor:
        layer = self._layer
        size = input.shape[2:]
        if input.ndim != 4 or size.numel() > min(math.prod(layer.kernel_size), 9):
            return nn.Conv2d.forward(layer, input)
        in_float32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if (size, in_float32) not in self._products:
            self._products[size, in_float32] = _Product(_matrix(layer, size), in_float32)
        output = self._products[size, in_float32](input.permute(0, 2, 3, 1).flatten(1))
        return (output if layer.bias is None else output.add_(layer.bias)).permute(0, 3, 1, 2)


class _Product:
    """Multiplies rows by a matrix, in float32 with oneDNN, the library of torch's convolutions.

    torch would use MKL for that, which takes twice as long on AMD's processors.
    """

    def __init__(self, matrix: Tensor, in_float32: bool) -> None:
        self._output_shape = matrix.shape[:3]
        self._matrix = matrix.flatten(0, 2)
        if in_float32 and torch.backends.mkldnn.is_available():
            self._matrix = self._matrix.to_mkldnn()

    def __call__(self, rows: Tensor) -> Tensor:
        if self._matrix.is_mkldnn:
            rows = rows.to_mkldnn()
        return F.linear(rows, self._matrix).to_dense().unflatten(1, self._output_shape)


def _matrix(layer: nn.Conv2d, size: torch.Size) -> Tensor:
    """Build the (H', W', C', H·W·C) matrix, by tracing which weight joins which two pixels."""
    taps = layer.weight.flatten(2)
    pixels = torch.eye(size.numel(), dtype=taps.dtype).view(-1, 1, *size)
    single = torch.eye(taps.shape[2], dtype=taps.dtype).view(-1, 1, *layer.kernel_size)
    with torch.autocast("cpu", enabled=False):
        meets = F.conv2d(pixels, single, None, layer.stride, layer.padding, layer.dilation)
        return torch.einsum("pthw,oit->hwopi", meets, taps).flatten(3).contiguous()
