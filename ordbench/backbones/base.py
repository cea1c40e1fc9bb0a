"""The base class of backbones."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import torch
from pydantic import BeforeValidator, Field, model_serializer, model_validator
from torch import Tensor, nn

from ordbench.backbones.blocks import Blocks, is_weight_layer, split_where
from ordbench.backbones.weights import load_exactly, read_weights
from ordbench.errors import InputError, count, shown
from ordbench.settings import Settings

MOST_NECK_LAYERS = 16


def _as_widths(written: Any) -> Any:
    if not isinstance(written, list | tuple) or any(type(width) is not int for width in written):
        raise ValueError(f"expected a list of widths such as [256], not {shown(written)}")
    if len(written) > MOST_NECK_LAYERS:
        raise ValueError(f"a neck has at most {MOST_NECK_LAYERS} layers, not {len(written)}")
    return written


_NECK = BeforeValidator(_as_widths)


class Backbone(nn.Module):
    """Turns (N, 3, H, W) images in [0, 1] into (N, out_features). Subclasses define `forward`."""

    revision: ClassVar[int] = 1
    """Part of every trial's id. Raise it when the same settings give other numbers."""
    out_features: int
    _fixed_modules: Sequence[nn.Module] = ()

    class Config(Settings):
        frozen: bool = False
        weights: str | None = None
        """A local file of weights to start from."""
        neck: Annotated[tuple[Annotated[int, Field(ge=1, le=16_384)], ...], _NECK] = ()
        """The widths of a trainable MLP that a trial puts on a frozen backbone's features."""

        @property
        def neck_widths(self) -> tuple[int, ...]:
            """`neck`, unless a subclass has an option of its own by that name."""
            return self.neck if _NECK in type(self).model_fields["neck"].metadata else ()

        @model_validator(mode="after")
        def _neck_applies(self) -> Self:
            if self.neck_widths:
                self.only_with("neck", frozen=True)
            return self

        @model_serializer(mode="wrap")
        def _without_unused_neck(self, write: Callable[[Any], dict[str, Any]]) -> Any:
            values = write(self)
            if self.neck == ():
                values.pop("neck", None)
            return values

        def resolved_from(self, folder: Path) -> Self:
            """Write out what a model's name or folder stands for now. Paths start at `folder`."""
            return self

        def without_downloads(self) -> Self:
            """Return options that build the same network from nothing, for an exported model."""
            return self.model_copy(update={"weights": None})

    def __init__(self, image_size: tuple[int, int], config: Config) -> None:
        """Take the arguments of `create_backbone`, with the options parsed into `config`."""
        super().__init__()
        self.frozen = False

    def prepare(self, images: Iterable[Tensor]) -> None:
        """Initialise from batches of training `images`. Not called after `load_weights`."""

    def size_problem(self) -> str | None:
        """Say why the size of image that it was built for does not suit it, or return None."""
        return None

    def load_weights(self, path: Path) -> None:
        """Load the file at `path`, which the option `weights` names. It has to fit exactly."""
        load_exactly(self, read_weights(path, self), path)

    def freeze(self) -> Self:
        """Fix the weights, and the batch statistics too."""
        self.frozen = True
        return self.requires_grad_(False).eval()

    def parameters_without_decay(self) -> list[Tensor]:
        """List any parameters beyond vectors that weight decay leaves alone, such as tokens."""
        return []

    def parameters_by_block(self) -> Blocks:
        """Group the parameters from input to output. By default each weight layer is a block."""
        return split_where(self, is_weight_layer)

    def freeze_all_but(self, last_blocks: int) -> Self:
        """Fix all before the last blocks, with its batch statistics and without its dropout."""
        blocks = self.parameters_by_block()
        if last_blocks > len(blocks):
            raise InputError(
                f"train.tuned_blocks is {last_blocks}, but it has {count(len(blocks), 'block')}."
            )
        for tensor in (tensor for block in blocks[:-last_blocks] for tensor in block):
            tensor.requires_grad_(False)
        self._fixed_modules = [
            module
            for module in self.modules()
            if {tensor.requires_grad for tensor in module.parameters()} == {False}
        ]
        return self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode and not self.frozen)
        for module in self._fixed_modules:
            nn.Module.train(module, False)
        return self


def tokens_and_positions(network: nn.Module) -> list[Tensor]:
    """Find the tables that are no layer's weights: class tokens, position embeddings and such."""
    return [
        tensor
        for module in network.modules()
        for name, tensor in module.named_parameters(recurse=False)
        if tensor.ndim > 1 and ("weight" not in name or isinstance(module, nn.Embedding))
    ]


def patch_problem(image_size: tuple[int, int], patch: tuple[int, int]) -> str | None:
    """Describe the pixels that whole patches would leave out of an image, if there are any."""
    height, width = image_size
    rows, columns = patch
    if height % rows == width % columns == 0:
        return None
    fitting = math.ceil(max(height, width) / rows) * rows
    return (
        f"its patches of {rows} × {columns} pixels would cover only {height - height % rows} × "
        f"{width - width % columns} of an image's {height} × {width}. Resize the images to a "
        f"multiple of the patch, as with data.augment: {{resize: {fitting}}}."
    )


class Standardise(nn.Module):
    """Subtracts a mean and divides by an SD, for each channel."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean, dtype=torch.float32).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std, dtype=torch.float32).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        # On channels-last images, whole rows of these make the arithmetic 8 times as fast.
        mean, std = (
            values.expand(1, -1, 1, images.shape[-1]).contiguous(memory_format=torch.channels_last)
            for values in (self.mean, self.std)
        )
        return (images - mean).div_(std)
