"""Loads an exported model's weights, as backbones and the heads that take their features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import safetensors.torch
import torch

from ordbench.bench.export.card import Card, Member
from ordbench.bench.model import Model, TrialSettings
from ordbench.bench.model.frozen.features import Precomputed
from ordbench.bench.model.model import has_bfloat16
from ordbench.bench.model.tensors import under
from ordbench.bench.model.weights import needed_to_predict
from ordbench.bench.trial import Trial
from ordbench.errors import InputError

_BACKBONE = "backbone."


def by_backbone(card: Card) -> Sequence[Sequence[Member]]:
    """Group the members that take the same features."""
    return [card.members] if card.backbone else [[member] for member in card.members]


def load_backbone(folder: Path, card: Card, member: Member, device: torch.device) -> Model:
    """Load a model for its `backbone_features` alone. No plug-in but a backbone is run."""
    trial = member.trial
    headless = {
        "head": "constant",
        "options": trial.options | {"head": {}},
        "plugins": {kind: plugin for kind, plugin in trial.plugins.items() if kind == "backbone"},
    }
    settings = _settings(trial.model_copy(update=headless), card)
    model = Model.of(settings, trial.seed, card.framing.size, card.rank_counts)
    state = safetensors.torch.load((card.backbone or member).read(folder))
    model.backbone.load_state_dict(under(_BACKBONE, state))
    model.precision = model.precision if has_bfloat16(device) else "float32"
    return model.to(device).eval()


def load_head(folder: Path, card: Card, member: Member, features: int) -> Model:
    """Load all of a member that follows its backbone, as a model that takes `features` values."""
    trial, counts = member.trial, member.rank_counts or card.rank_counts
    settings = _settings(trial, card)
    model = Model.of(settings, trial.seed, card.framing.size, counts, Precomputed(features))
    state = needed_to_predict(safetensors.torch.load(member.read(folder)), trial)
    model.load_state_dict({name: t for name, t in state.items() if not name.startswith(_BACKBONE)})
    return model


def _settings(trial: Trial, card: Card) -> TrialSettings:
    trial = trial.for_prediction()
    plugins = {
        kind: plugin.on_this_node(card.plugins[kind]) for kind, plugin in trial.plugins.items()
    }
    return TrialSettings.of(trial.model_copy(update={"plugins": plugins}))


@contextmanager
def naming_a_missing_package() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise InputError(
            f"the model needs a package that cannot be imported ({error}). Install it."
        ) from None


def usable_device(name: str) -> torch.device:
    try:
        probe = torch.zeros(1, device=name)
        probe.item()  # The device `meta` holds tensors, but no values.
        return probe.device
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"--device {name} cannot be used ({reason}).") from None
