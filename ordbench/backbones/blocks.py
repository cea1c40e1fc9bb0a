"""Divides a network's parameters into blocks, for tuning the last few and for layer-wise decay."""

from collections.abc import Callable, Iterable

from torch import nn

Blocks = list[list[nn.Parameter]]
"""The blocks in order, from the input to the output."""


def split_where(network: nn.Module, starts_a_block: Callable[[nn.Module], bool]) -> Blocks:
    """Start a block at each module that `starts_a_block`, in the order of their registration.

    Any other parameter joins the block before it.
    """
    blocks: Blocks = [[]]

    def visit(module: nn.Module) -> None:
        if starts_a_block(module):
            blocks.append(list(module.parameters()))
        else:
            blocks[-1] += module.parameters(recurse=False)
            for child in module.children():
                visit(child)

    visit(network)
    return merge_minor_groups(blocks)


def is_weight_layer(module: nn.Module) -> bool:
    return isinstance(module, nn.Conv2d | nn.Linear)


def merge_minor_groups(groups: Iterable[list[nn.Parameter]]) -> Blocks:
    """Add each group without a matrix, such as a last normalisation, to the block before it."""
    blocks: Blocks = []
    for group in filter(None, groups):
        if blocks and all(tensor.ndim < 2 for tensor in group):
            blocks[-1] += group
        else:
            blocks.append(list(group))
    return blocks
