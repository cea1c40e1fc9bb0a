import copy
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from ordbench.bench.training.optimiser import Optimiser, schedule
from ordbench.bench.trial import TrainSettings
from ordbench.heads import Parameters, Update
from tests.support import DEVICES


def factors(steps_per_epoch=4, **options):
    settings = TrainSettings.parse({"epochs": 5} | options)
    return [schedule(settings, step, steps_per_epoch) for step in range(5 * steps_per_epoch)]


def test_the_exponential_schedule_is_vargas_et_als():
    expected = [math.exp(-0.025 * epoch) for epoch in range(5) for _ in range(4)]
    assert factors(schedule="exponential") == pytest.approx(expected)


def test_the_cosine_schedule_is_torchs_after_a_linear_warm_up():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    cosine, expected = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 16), []
    for _ in range(16):
        expected += cosine.get_last_lr()
        optimizer.step()
        cosine.step()
    assert factors(schedule="cosine", warmup_epochs=1) == pytest.approx(
        [0.25, 0.5, 0.75, 1, *expected]
    )


@given(
    st.sampled_from(["constant", "exponential", "cosine"]), st.floats(0, 4.99), st.integers(1, 9)
)
def test_no_step_has_a_rate_of_zero_or_above_the_set_one(name, warmup, steps):
    assert all(0 < f <= 1 for f in factors(steps, schedule=name, warmup_epochs=warmup))


def moves(gradient, **options):
    """How far one step moves a backbone's weight and a head's, both 1 at first."""
    backbone, head = nn.Linear(1, 1, bias=False), nn.Parameter(torch.ones(1))
    nn.init.ones_(backbone.weight)
    optimiser = Optimiser(Update([Parameters([head])]), backbone, TrainSettings.parse(options), 10)
    optimiser.set_next_rates()
    optimiser.step(gradient * (3 * backbone.weight + 4 * head).sum())
    return [1 - backbone.weight.item(), 1 - head.item()]


@pytest.mark.parametrize(
    ("gradient", "options", "expected"),
    [
        (1, {"optimizer": "sgd"}, [0.3, 0.4]),
        (1, {"optimizer": "sgd", "head_lr": 0.01}, [0.3, 0.04]),
        (1, {"optimizer": "sgd", "warmup_epochs": 1}, [0.03, 0.04]),
        (1, {"optimizer": "sgd", "clip_norm": 1}, [0.06, 0.08]),
        (1e30, {"optimizer": "sgd", "clip_norm": 1}, [0.06, 0.08]),
        (1, {"optimizer": "sgd", "clip_norm": 9}, [0.3, 0.4]),
        (1, {"optimizer": "adam", "weight_decay": 0.5}, [0.1, 0.1]),
        (1, {"optimizer": "adamw", "weight_decay": 0.5}, [0.15, 0.15]),
    ],
)
def test_one_step_moves_as_the_options_say(gradient, options, expected):
    assert moves(gradient, lr=0.1, **options) == pytest.approx(expected, rel=1e-4)


def test_a_tensor_in_two_groups_is_trained_once_as_the_last_says():
    weight = nn.Parameter(torch.ones(1))
    update = Update([Parameters([weight]), Parameters([weight], rate_factor=2)], backbone=False)
    optimiser = Optimiser(update, nn.Identity(), TrainSettings(optimizer="sgd", lr=0.1), 10)
    optimiser.step(weight.sum())
    assert weight.item() == pytest.approx(0.8)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("name", "kind", "options"),
    [
        ("adam", torch.optim.Adam, {}),
        ("adamw", torch.optim.AdamW, {}),
        ("sgd", torch.optim.SGD, {"momentum": 0.0}),
        ("sgd", torch.optim.SGD, {"momentum": 0.8}),
    ],
)
def test_fused_steps_are_torchs_plain_ones_even_if_a_layer_joins_late(name, kind, options, device):
    torch.manual_seed(0)
    ours = nn.ModuleList(nn.Conv2d(2, 3, 2, bias=False) for _ in range(2))
    theirs = copy.deepcopy(ours.to(device, memory_format=torch.channels_last))
    options = options | {"lr": 0.05, "weight_decay": 0.1}
    optimiser = Optimiser(Update([]), ours, TrainSettings.parse(options | {"optimizer": name}), 10)
    optimizer = kind(theirs.parameters(), **options)
    for step, images in enumerate(torch.randn(9, 4, 2, 3, 3, device=device)):
        used = int(step % 3 == 2)  # The other layer has no gradient.
        optimiser.set_next_rates()
        optimiser.step(ours[used](images).square().mean())
        optimizer.zero_grad()
        theirs[used](images).square().mean().backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
