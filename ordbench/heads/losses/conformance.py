"""The rules that every loss keeps. A softmax head carries it through the heads' own checks."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from ordbench.conformance import Finding, require, run_checks
from ordbench.heads import LOSSES, conformance, create_head
from ordbench.heads.conformance import WIDTH, Build, check_batch
from ordbench.heads.losses.base import OrdinalLoss


def check(name: str | type[OrdinalLoss], /, **options: Any) -> Iterator[Finding]:
    """Run every check. Raise InputError for an unknown name or a wrong option."""
    loss = LOSSES.component({"name": name, **options})
    return run_checks(CHECKS, partial(create_head, "softmax", WIDTH, loss=loss))


def stays_finite_throughout_training(build: Build) -> None:
    head = build([20] * 5)
    for progress in (0, 0.5, 1):
        _loss_of(head).progress.fill_(progress)
        check_batch(head, torch.randn(10, WIDTH), torch.arange(10) % 5, f" at progress {progress}")


def prefers_the_true_rank(build: Build) -> None:
    loss = _loss_of(build([20] * 5))
    ranks = torch.arange(10) % 5
    distances = (torch.arange(5) - ranks[:, None]).abs().float()
    right = loss((-2 * distances).log_softmax(1), ranks)
    wrong = loss((2 * distances).log_softmax(1), ranks)
    require(right < wrong, f"right predictions cost {right:.3g}, and wrong ones {wrong:.3g}")


CHECKS = (
    conformance.takes_2_to_100_ranks,
    conformance.takes_ranks_without_images,
    conformance.takes_batches_of_one_rank,
    conformance.stays_finite_for_features_up_to_1e4,
    conformance.repeats_itself_for_one_torch_seed,
    stays_finite_throughout_training,
    prefers_the_true_rank,
    conformance.learns_in_a_loop_that_calls_no_hook,
)


def _loss_of(head: torch.nn.Module) -> OrdinalLoss:
    return next(module for module in head.modules() if isinstance(module, OrdinalLoss))
