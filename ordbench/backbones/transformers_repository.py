"""Works out from a transformers repository how its authors meant the model to be used."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from ordbench.backbones.repositories import name_and_revision, read_config
from ordbench.errors import InputError, describe_error

_NOT_THE_NETWORK = {"id2label", "label2id", "transformers_version", "architectures", "dtype"}
_BLACK_AND_PRIMARIES = [(0, 0, 0), (255, 0, 0), (0, 255, 0), (0, 0, 255)]
_OTHER_COLOURS = [(40, 130, 220), (200, 90, 15)]


def describe(repository: str | Path) -> dict[str, Any]:
    """Read a repository's network, mean and SD. Of CLIP and its kind, take the image part."""
    import transformers

    content = read_config(repository)
    if content.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{repository} is no model that transformers {transformers.__version__} knows. For a "
            "timm repository, use the backbone `timm`. A repository's own code is never run"
        )
    whole = transformers.AutoConfig.for_model(**content)
    network = getattr(whole, "vision_config", whole).to_diff_dict()
    processor = _processor(repository)
    scales = getattr(processor, "do_normalize", False)
    return {
        "network": {key: value for key, value in network.items() if key not in _NOT_THE_NETWORK},
        "mean": list(processor.image_mean) if scales else [0.0] * 3,
        "std": list(processor.image_std) if scales else [1.0] * 3,
    }


def other_scaling(repository: str | Path, described: dict[str, Any]) -> dict[str, Any] | None:
    """Measure what the processor does to colours. None if it only applies its mean and SD.

    It may reorder the channels, and scale and shift each one. Anything else is refused.
    """
    colours = np.array(_BLACK_AND_PRIMARIES + _OTHER_COLOURS, np.uint8)
    found = _processed(_processor(repository), colours)

    def explains(channels: Any, mean: Any, std: Any) -> bool:
        return np.allclose((colours[:, channels] / 255 - mean) / std, found, 1e-3, 1e-3)

    if explains([0, 1, 2], described["mean"], described["std"]):
        return None
    slopes = found[1:4] - found[0]  # One row for each channel of the input.
    channels = abs(slopes).argmax(0).tolist()
    with np.errstate(divide="ignore", invalid="ignore"):
        std = 1 / slopes[channels, range(3)]
        mean = -found[0] * std
        if not explains(channels, mean, std):
            raise InputError(
                f"the image processor of {repository} does more than reorder and scale the "
                "colours, which ordbench cannot reproduce. Write a backbone plug-in for this model"
            )
    return {
        "channels": channels,
        "mean": [round(value, 5) + 0.0 for value in mean.tolist()],  # Adding 0 turns −0 into 0.
        "std": [float(f"{value:.5g}") for value in std],
    }


def _processed(processor: Any, colours: Any) -> Any:
    """Process a plain image of each colour. The result is NaN unless it is an image too."""
    images = [Image.new("RGB", (64, 64), tuple(colour)) for colour in colours.tolist()]
    values = processor(images=images, return_tensors="pt").get("pixel_values")
    if not isinstance(values, Tensor) or values.ndim != 4 or values.shape[1] != 3:
        return np.full(colours.shape, np.nan)
    return values[:, :, values.shape[2] // 2, values.shape[3] // 2].double().numpy()


@torch.inference_mode(False)
@torch.enable_grad()
def has_trained_pooling(network: Any) -> bool:
    """Say whether the pooled output passes through a final norm or an attention pool.

    The dense layer that ViT took over from BERT does not count, since no classifier uses it.
    The network may be on the `meta` device.
    """
    side = getattr(network.config, "image_size", None) or 224
    sides = (side, side) if isinstance(side, int) else side
    try:
        output = network.eval()(pixel_values=torch.zeros(1, 3, *sides, device=network.device))
    except Exception as error:  # A model may need real values, or further inputs.
        raise InputError(
            f"cannot tell how the model pools its features ({describe_error(error)}). "
            "Set pooling to cls, mean or pooler"
        ) from None
    if getattr(output, "pooler_output", None) is None:
        return False
    later = _parameters_behind(output.pooler_output) - _parameters_behind(output.last_hidden_state)
    names = [name for name, tensor in network.named_parameters() if tensor in later]
    return bool(names) and not any(name.startswith("pooler.dense") for name in names)


def _parameters_behind(output: Tensor) -> set[Tensor]:
    """Find the parameters that an output was computed from."""
    seen, waiting = set(), [output.grad_fn]
    while waiting:
        if (step := waiting.pop()) is not None and step not in seen:
            seen.add(step)
            waiting += [earlier for earlier, _ in step.next_functions]
    return {step.variable for step in seen if hasattr(step, "variable")}


def _processor(repository: str | Path) -> Any:
    import transformers

    name, revision = name_and_revision(repository)
    try:
        with quietly():
            return transformers.AutoImageProcessor.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
    except (OSError, ValueError):
        raise InputError(
            f"{repository} has no preprocessor_config.json that says how to scale its images. "
            "Save the model's image processor beside it"
        ) from None


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the progress bar, and the list of a classifier's weights that are not needed."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    has_bar = logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if has_bar:
            logging.enable_progress_bar()
