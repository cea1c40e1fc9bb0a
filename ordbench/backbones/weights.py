"""Loads a network's weights from a local file, whole or not at all."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from ordbench.errors import InputError, some

_CONTAINERS = ("state_dict", "model", "model_state_dict")
_PREFIXES = ("", "module.", "_orig_mod.", "model.", "net.", "backbone.net.", "backbone.")
"""What wrappers put before a network's own names."""


def read_weights(path: Path, network: nn.Module) -> dict[str, Tensor]:
    """Read the file's tensors, under the names that `network` gives them."""
    stored = read_tensors(path)
    needed = network.state_dict()
    prefix = max(_PREFIXES, key=lambda prefix: sum(prefix + name in stored for name in needed))
    return {name.removeprefix(prefix): t for name, t in stored.items() if name.startswith(prefix)}


def load_exactly(network: nn.Module, found: dict[str, Tensor], path: Path) -> None:
    """Load `found` only if it fits exactly. A loose match could silently leave a layer random."""
    needed = network.state_dict()
    # Older files lack batch norm's step count, which has no effect at its default momentum.
    found = {name: t for name, t in needed.items() if name.endswith("batches_tracked")} | found
    problems = {
        "lacks": [name for name in needed if name not in found],
        "has extra": [name for name in found if name not in needed],
        "has other shapes for": [
            f"{name} {tuple(found[name].shape)}, not {tuple(tensor.shape)}"
            for name, tensor in needed.items()
            if name in found and found[name].shape != tensor.shape
        ],
    }
    if listed := [f"{verb} {some(names, 3)}" for verb, names in problems.items() if names]:
        raise InputError(
            f"{path} does not fit this backbone: the file {'; and '.join(listed)}. "
            "Name the model and options that it was saved from."
        )
    network.load_state_dict(found)


def read_tensors(path: Path) -> Mapping[str, Tensor]:
    if not path.is_file():
        raise InputError(f"the weights file {path} does not exist. Check the path.")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)  # Runs no code.
        content = next((content[key] for key in _CONTAINERS if key in content), content)
        return {name: value for name, value in content.items() if isinstance(value, Tensor)}
    except Exception:  # Both readers fail in many ways.
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain values. "
            "Give a .safetensors file, or one from torch.save(model.state_dict(), path)."
        ) from None
