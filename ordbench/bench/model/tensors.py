"""Named tensors, and the safetensors files that hold them."""

import json

import safetensors.torch
import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]
_HEADER_KEY = "ordbench"
"""All of our metadata goes under one key, as safetensors writes several in any order."""


def snapshot(module: nn.Module, prefix: str = "") -> Tensors:
    """Copy a module's state, in the layout that safetensors needs."""
    state = module.state_dict(prefix=prefix)
    return {name: t.clone(memory_format=torch.contiguous_format) for name, t in state.items()}


def under(prefix: str, tensors: Tensors) -> Tensors:
    """Select the tensors whose names start with `prefix`, and take it off their names."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def to_safetensors(tensors: Tensors, header: str = "1") -> bytes:
    """Return the content of a file. By default its header is only the format's number."""
    return safetensors.torch.save(tensors, {_HEADER_KEY: header})


def from_safetensors(content: bytes) -> tuple[Tensors, str]:
    """Return a file's tensors and its header. If the file is damaged, raise ValueError."""
    try:
        tensors = safetensors.torch.load(content)
        length = int.from_bytes(content[:8], "little")  # The library reads metadata only by path.
        return tensors, json.loads(content[8 : 8 + length])["__metadata__"][_HEADER_KEY]
    except (safetensors.SafetensorError, KeyError) as error:
        raise ValueError("it is no safetensors file of ordbench") from error
