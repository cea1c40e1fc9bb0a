"""The rules that every backbone keeps, built-in or not. Each check is named for its rule."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ordbench.backbones import BACKBONES, create_backbone
from ordbench.backbones.base import Backbone
from ordbench.conformance import Finding, copy_state, require, run_checks


@dataclass(frozen=True)
class Subject:
    kind: type[Backbone]
    size: tuple[int, int]
    options: dict[str, Any]

    def build(self) -> Backbone:
        built = create_backbone(self.kind, self.size, **self.options | {"frozen": False})
        return built.to(memory_format=torch.channels_last)

    def images(self, number: int = 3) -> Tensor:
        """Draw random images in the channels-last layout that training uses."""
        return torch.rand(number, *self.size, 3).permute(0, 3, 1, 2)


def check(
    name: str | type[Backbone], image_size: tuple[int, int], /, **options: Any
) -> Iterator[Finding]:
    """Run every check. Raise InputError for an unknown name or a wrong option."""
    backbone = BACKBONES.load(name)
    backbone.Config.parse(options)
    return run_checks(CHECKS, Subject(backbone, image_size, options))


def gives_finite_features_of_the_declared_width(subject: Subject) -> None:
    backbone = subject.build()
    for batch in (subject.images(), 0 * subject.images()):
        features = backbone(batch)
        shape = (len(batch), backbone.out_features)
        require(features.shape == shape, f"its output is {tuple(features.shape)}, not {shape}")
        require(features.isfinite().all(), "its features are not finite")


def passes_gradients_to_its_weights(subject: Subject) -> None:
    backbone = subject.build()
    if weights := [tensor for tensor in backbone.parameters() if tensor.requires_grad]:
        features = backbone(subject.images())
        (features * torch.randn_like(features)).sum().backward()
        gradients = [tensor.grad for tensor in weights if tensor.grad is not None]
        require(any(gradient.any() for gradient in gradients), "no weight gets a gradient")
        require(all(g.isfinite().all() for g in gradients), "a gradient is not finite")


@torch.no_grad()
def sees_each_image_alone(subject: Subject) -> None:
    backbone = subject.build().eval()
    images = subject.images()
    same = _agree(backbone(images)[:1], backbone(images[:1]))
    require(same, "in eval mode, an image's features depend on its batch or on chance")


@torch.no_grad()
def is_restored_by_its_state_dict(subject: Subject) -> None:
    trained, fresh = subject.build(), subject.build()
    images = subject.images()
    trained.prepare([images])
    trained(images)
    copy_state(trained, fresh)
    same = _agree(trained.eval()(images), fresh.eval()(images))
    require(same, "restored, it gives other features. Keep all state in parameters or buffers")


def stays_as_it_is_when_frozen(subject: Subject) -> None:
    backbone = subject.build().freeze().train()
    before = {name: value.clone() for name, value in backbone.state_dict().items()}
    require(not backbone(subject.images()).requires_grad, "its features still ask for gradients")
    for name, value in backbone.state_dict().items():
        require(torch.equal(value, before[name]), f"{name} changes in training mode")


def has_each_parameter_in_one_block(subject: Subject) -> None:
    backbone = subject.build()
    listed = {id(tensor) for block in backbone.parameters_by_block() for tensor in block}
    for name, tensor in backbone.named_parameters():
        require(id(tensor) in listed, f"parameters_by_block leaves out {name}")


CHECKS = (
    gives_finite_features_of_the_declared_width,
    passes_gradients_to_its_weights,
    sees_each_image_alone,
    is_restored_by_its_state_dict,
    stays_as_it_is_when_frozen,
    has_each_parameter_in_one_block,
)


def _agree(a: Tensor, b: Tensor) -> bool:
    return bool((a - b).abs().max() <= 1e-3 * a.abs().max())
