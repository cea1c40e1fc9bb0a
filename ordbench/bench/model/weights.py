"""A trial's weights, on their way into the store and out of it."""

import json

import safetensors.torch

from ordbench.bench.model.frozen.backbone import FrozenBackbone, stored_backbone
from ordbench.bench.model.model import Model
from ordbench.bench.model.tensors import Tensors, from_safetensors, snapshot, to_safetensors
from ordbench.bench.store import Store, paths
from ordbench.bench.trial import Trial
from ordbench.errors import InputError

_METHOD_PREFIX = "feature_method."
_LOSS_PREFIX = "head.criterion.function."


def save_weights(trial: str, store: Store, model: Model, frozen: FrozenBackbone | None) -> None:
    """Save a model's weights. If it takes cached features, they refer to the `frozen` backbone."""
    if frozen is None:
        content = to_safetensors(snapshot(model))
    else:
        store.save_backbone(frozen.digest, frozen.weights)
        header = json.dumps({"format": 1, "backbone": frozen.digest})
        content = to_safetensors(snapshot(model), header)
    store.save_weights(trial, content)


def own_weights(trial: str, store: Store) -> tuple[Tensors, str | None]:
    """Load a trial's own weights, and the digest of any frozen backbone that they refer to."""
    name = paths.in_trial(trial, paths.WEIGHTS)
    try:
        tensors, header = from_safetensors(store.files.read(name) or b"")
        return tensors, None if header.isdigit() else json.loads(header)["backbone"]
    except (KeyError, ValueError):
        raise InputError(
            f"{store.location}/{name} is missing or damaged. Copy the store again, or delete "
            f"{paths.in_trial(trial, '')} and run the sweep."
        ) from None


def stored_state(trial: str, store: Store) -> Tensors:
    """Load a trial's backbone and head, even if the backbone is stored once for many trials."""
    state, digest = own_weights(trial, store)
    if digest is None:
        return state
    return state | safetensors.torch.load(stored_backbone(digest, store))


def needed_to_predict(state: Tensors, trial: Trial) -> Tensors:
    """Leave out the weights of the parts that `Trial.for_prediction` leaves out."""
    keeps_loss = "loss" in trial.for_prediction().plugins
    unused = (_METHOD_PREFIX,) if keeps_loss else (_METHOD_PREFIX, _LOSS_PREFIX)
    return {name: tensor for name, tensor in state.items() if not name.startswith(unused)}
