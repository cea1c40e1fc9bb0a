import copy

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn

from ordbench.backbones import create_backbone
from ordbench.backbones.small_maps import multiply_small_maps


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(pairs(1, 4), pairs(1, 4), pairs(1, 3), pairs(0, 3), pairs(1, 2), st.booleans())
def test_the_product_is_the_convolution(size, kernel, stride, padding, dilation, bias):
    sides = zip(size, padding, dilation, kernel, strict=True)
    assume(all(side + 2 * pad > gap * (taps - 1) for side, pad, gap, taps in sides))
    torch.manual_seed(0)
    layer = nn.Conv2d(3, 2, kernel, stride, padding, dilation, bias=bias).requires_grad_(False)
    images = torch.randn(2, 3, *size)
    expected = layer(images)
    multiply_small_maps(layer)
    torch.testing.assert_close(layer(images), expected)


@pytest.mark.parametrize(
    "options", [{"padding": "same"}, {"padding": 1, "padding_mode": "circular"}, {"groups": 2}]
)
def test_other_kinds_of_convolution_are_left_alone(options):
    layer, images = nn.Conv2d(4, 4, 3, **options), torch.randn(2, 4, 3, 3)
    expected = layer(images)
    multiply_small_maps(layer)
    assert torch.equal(layer(images), expected)


def test_a_resnet_keeps_its_features_and_weights_with_fewer_convolutions():
    torch.manual_seed(0)
    plain = create_backbone("timm", (32, 32), model="test_resnet", frozen=True, pretrained=False)
    quick, images, calls = copy.deepcopy(plain), torch.rand(4, 3, 32, 32), []
    multiply_small_maps(quick)
    torch.testing.assert_close(quick(images), plain(images))
    torch.testing.assert_close(quick.state_dict(), plain.state_dict(), rtol=0, atol=0)

    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            calls.append(function is torch.conv2d)
            return function(*args, **(kwargs or {}))

    with Counting():
        quick(images)
    assert 0 < sum(calls) < sum(isinstance(layer, nn.Conv2d) for layer in plain.modules())
