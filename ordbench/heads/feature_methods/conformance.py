"""The rules that every feature method keeps. It trains a softmax head in them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ordbench.conformance import Finding, require, run_checks
from ordbench.heads import FEATURE_METHODS, create_feature_method, create_head
from ordbench.heads.base import Batch
from ordbench.heads.conformance import WIDTH, check_steps, separable
from ordbench.heads.feature_methods.base import FeatureMethod

Build = Callable[[Sequence[int]], FeatureMethod]
"""Builds a new method for WIDTH features from rank counts."""


def check(name: str | type[FeatureMethod], /, **options: Any) -> Iterator[Finding]:
    """Run every check. Raise InputError for an unknown name or a wrong option."""
    method = FEATURE_METHODS.load(name)
    method.Config.parse(options)
    return run_checks(CHECKS, partial(create_feature_method, method, WIDTH, **options))


def takes_2_to_100_ranks(build: Build) -> None:
    for num_ranks in (2, 3, 100):
        _check(build([20] * num_ranks), torch.arange(12) * 9 % num_ranks, f"{num_ranks} ranks")


def takes_ranks_without_images(build: Build) -> None:
    _check(build([0, 30, 0, 30]), torch.arange(12) % 2 * 2 + 1, "ranks without images")


def takes_batches_of_one_rank(build: Build) -> None:
    for images in (1, 6):
        _check(build([20] * 3), torch.ones(images).long(), f"a batch of {images} of one rank")


def takes_batches_in_which_no_rank_repeats(build: Build) -> None:
    _check(build([20] * 8), torch.randperm(8), "a batch of all different ranks")


def stays_finite_for_equal_features_and_up_to_1e4(build: Build) -> None:
    for scale in (0, 1e-20, 1e4):
        _check(build([20] * 4), torch.arange(12) % 4, f"features of size {scale:g}", scale)


def updates_each_parameter(build: Build) -> None:
    method = build([20] * 3)
    stages = method.stages(create_head("softmax", WIDTH, [20] * 3))
    groups = (group for stage in stages for update in stage.updates for group in update.parameters)
    updated = {tensor for group in groups for tensor in group.tensors}
    for name, tensor in method.named_parameters():
        require(tensor in updated or not tensor.requires_grad, f"no stage updates {name}")


def repeats_itself_for_one_torch_seed(build: Build) -> None:
    runs = []
    for _ in range(2):
        torch.manual_seed(0)
        runs.append(_trained_log_probs(build, steps=2)[0])
    require(runs[0].allclose(runs[1]), "two runs differ. Draw random numbers from torch alone")


def lets_the_head_learn(build: Build) -> None:
    log_probs, ranks = _trained_log_probs(build, steps=30)
    error = (log_probs.argmax(1) - ranks).abs().float().mean()
    require(error < 0.6, f"on ranks that a line separates, the MAE is still {error:.2f}")


CHECKS = (
    takes_2_to_100_ranks,
    takes_ranks_without_images,
    takes_batches_of_one_rank,
    takes_batches_in_which_no_rank_repeats,
    stays_finite_for_equal_features_and_up_to_1e4,
    updates_each_parameter,
    repeats_itself_for_one_torch_seed,
    lets_the_head_learn,
)


def _check(method: FeatureMethod, ranks: Tensor, case: str, scale: float = 1) -> None:
    head = create_head("softmax", WIDTH, method.rank_counts)
    check_steps(head, method.stages(head), ranks, f" with {case}", scale)


def _trained_log_probs(build: Build, steps: int) -> tuple[Tensor, Tensor]:
    """Train a linear layer and a softmax for some steps of each stage."""
    inputs, ranks = separable()
    head = create_head("softmax", WIDTH, [24] * 4)
    layer = nn.Linear(WIDTH, WIDTH)
    for stage in build([24] * 4).stages(head):
        batch = Batch(inputs.repeat(stage.views, 1), ranks.repeat(stage.views), layer, stage.views)
        optimisers = []
        for update in stage.updates:
            tensors = [tensor for group in update.parameters for tensor in group.tensors]
            if update.backbone:
                tensors += layer.parameters()
            optimisers.append(torch.optim.Adam(tensors, 0.05))
        for _, optimiser in itertools.product(range(steps), optimisers):
            optimiser.zero_grad()
            stage.loss(head, batch).backward()
            optimiser.step()
    log_probs = head.predict(layer(inputs)).log_probs
    assert log_probs is not None
    return log_probs.detach(), ranks
