import copy

import torch
from torch import nn

from ordbench.backbones.small_maps import multiply_small_maps


def test_one_layer_serves_float32_and_bfloat16_in_turn():
    torch.manual_seed(0)
    plain, images = nn.Conv2d(8, 4, 3, padding=1).requires_grad_(False), torch.randn(2, 8, 2, 2)
    multiply_small_maps(quick := copy.deepcopy(plain))
    for in_bfloat16, tolerance in [(False, 1e-5), (True, 0.02), (False, 1e-5)]:
        with torch.autocast("cpu", torch.bfloat16, enabled=in_bfloat16):
            torch.testing.assert_close(quick(images), plain(images), rtol=0, atol=tolerance)
