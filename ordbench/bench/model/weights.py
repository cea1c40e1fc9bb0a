"""A model's weights, on their way into the store and out of it."""

import hashlib
import json

import safetensors.torch
import torch
from torch import Tensor, nn

from ordbench.bench.store import Store, paths
from ordbench.bench.trial import Trial
from ordbench.errors import InputError


def snapshot(module: nn.Module, prefix: str = "") -> dict[str, Tensor]:
    """Copy a module's state, in the layout that safetensors needs."""
    state = module.state_dict(prefix=prefix)
    return {name: t.clone(memory_format=torch.contiguous_format) for name, t in state.items()}


def stored_state(trial: str, store: Store, with_frozen_backbone: bool = True) -> dict[str, Tensor]:
    """Load a trial's backbone and head, even if the backbone is stored once for many trials."""
    state, digest = _trial_weights(trial, store)
    if digest is None or not with_frozen_backbone:
        return state
    content = store.files.read(name := paths.frozen_backbone(digest)) or b""
    if hashlib.sha256(content).hexdigest() != digest:
        raise InputError(
            f"{store.location}/{name} is missing or damaged. Run the sweep to write it again, "
            "which trains nothing anew."
        )
    return state | safetensors.torch.load(content)


def needed_to_predict(state: dict[str, Tensor], trial: Trial) -> dict[str, Tensor]:
    """Leave out whatever a loss has learned, if `Trial.for_prediction` leaves out that loss."""
    if "loss" in trial.for_prediction().plugins:
        return state
    return {
        k: tensor for k, tensor in state.items() if not k.startswith("head.criterion.function.")
    }


def frozen_backbone_of(trial: str, store: Store) -> str | None:
    """Return the digest of the stored backbone that a trial's weights refer to."""
    return _trial_weights(trial, store)[1]


def _trial_weights(trial: str, store: Store) -> tuple[dict[str, Tensor], str | None]:
    content = store.files.read(name := paths.in_trial(trial, paths.WEIGHTS)) or b""
    try:
        tensors = safetensors.torch.load(content)
        described = metadata(content)["ordbench"]
        return tensors, None if described.isdigit() else json.loads(described)["backbone"]
    except (safetensors.SafetensorError, KeyError, ValueError):
        raise InputError(
            f"{store.location}/{name} is missing or damaged. Copy the store again, or delete "
            f"{paths.in_trial(trial, '')} and run the sweep."
        ) from None


def metadata(content: bytes) -> dict[str, str]:
    """Read the metadata of a safetensors file in memory. The library can do so only from a path."""
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]
