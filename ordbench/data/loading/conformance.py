"""The rules that a user's augmentation keeps. Each check is named for its rule."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ordbench.conformance import Finding, require, run_checks
from ordbench.data.loading.user_augmentation import AUGMENTATIONS, Augmentation, call_seeded

RANKS = 5
Subject = tuple[Augmentation, tuple[int, int]]
"""An augmentation, and the height and width of its images."""


def check(
    name: str | type[Augmentation], image_size: tuple[int, int], /, **options: Any
) -> Iterator[Finding]:
    """Run every check. Raise InputError for an unknown name or a wrong option."""
    kind = AUGMENTATIONS.load(name)
    return run_checks(CHECKS, (kind(RANKS, kind.Config.parse(options)), image_size))


def gives_finite_images_and_ranks_on_the_scale(subject: Subject) -> None:
    for size in (1, 16):
        images, ranks = _augmented(subject, size)
        require(images.dtype == torch.float32, f"its images are {images.dtype}, not float32")
        require(images.isfinite().all(), "its images are not finite")
        on_scale = torch.isin(ranks, torch.arange(RANKS)).all()
        require(on_scale, f"its ranks are not whole numbers from 0 to {RANKS - 1}")


def repeats_itself_for_one_torch_seed(subject: Subject) -> None:
    first, *others = (_augmented(subject, 16) for _ in range(8))
    same = all(torch.equal(a, b) for other in others for a, b in zip(first, other, strict=True))
    require(same, "two calls differ. Draw random numbers from torch alone, and keep no state")


CHECKS = (gives_finite_images_and_ranks_on_the_scale, repeats_itself_for_one_torch_seed)


def _augmented(subject: Subject, size: int) -> tuple[Tensor, Tensor]:
    augmentation, sides = subject
    images = torch.rand(size, *sides, 3, generator=torch.Generator().manual_seed(0))
    return call_seeded(augmentation, images.permute(0, 3, 1, 2), torch.arange(size) % RANKS, 0)
