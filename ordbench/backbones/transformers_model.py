"""A vision model of Hugging Face's transformers library, with a choice of pooling."""

import importlib.util
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from ordbench.backbones.base import Backbone, Standardise, patch_problem
from ordbench.backbones.blocks import Blocks, split_where
from ordbench.backbones.repositories import name_and_revision, read_config, weights_file
from ordbench.backbones.weights import read_tensors
from ordbench.errors import InputError, some, unknown
from ordbench.files import user_path

MOST_EXTRA_TOKENS = 16
"""A model with more tokens than that beside its patches has merged or split the patches."""
_NOT_THE_NETWORK = {"id2label", "label2id", "transformers_version", "architectures", "dtype"}


class TransformersModel(Backbone):
    """A vision model that transformers knows. No code from its repository is ever run."""

    class Config(Backbone.Config):
        model: str
        """A repository on the Hub, as `owner/name` or `owner/name@revision`, or a local folder."""
        pretrained: bool = True
        pooling: Literal["auto", "cls", "mean", "cls_mean", "pooler"] = "auto"
        """`auto` is the class token if the model has one, and otherwise the mean."""
        options: dict[str, Any] = Field(default_factory=dict)
        """Changes to the model's configuration, such as `drop_path_rate`."""
        description: dict[str, Any] | None = None
        """What the repository says of the network. ordbench fills it in, so as not to need that."""

        @field_validator("model")
        @classmethod
        def _is_installed(cls, model: str) -> str:
            if importlib.util.find_spec("transformers") is None:
                raise ValueError("needs an extra package: pip install 'ordbench[transformers]'")
            return model

        def resolved_from(self, folder: Path) -> Self:
            place = (folder / user_path(self.model.removeprefix("local-dir:"))).resolve()
            is_path = self.model.startswith(("local-dir:", ".", "/", "~")) or place.is_dir()
            if self.description or not is_path:
                return self
            description = _description(place)
            weights = self.weights or (str(weights_file(place)) if self.pretrained else None)
            found = {"model": description["network"]["model_type"], "description": description}
            return self.model_copy(update=found | {"pretrained": False, "weights": weights})

        def without_downloads(self) -> Self:
            found = {"description": self.description or _description(self.model)}
            return super().without_downloads().model_copy(update=found | {"pretrained": False})

    def __init__(self, image_size: tuple[int, int], config: Config) -> None:
        super().__init__(image_size, config)
        import transformers

        described = config.description or _description(config.model)
        self._config = transformers.AutoConfig.for_model(**described["network"])
        for key, value in config.options.items():
            if not hasattr(self._config, key):
                raise InputError(f"{unknown('option', key, self._config.to_dict())}.")
            setattr(self._config, key, value)
        self._model_class: Any = transformers.MODEL_MAPPING[type(self._config)]
        if self._model_class.main_input_name != "pixel_values":
            raise InputError(f"{config.model} is no model of images.")
        self._pooling = config.pooling
        self._image_size = image_size
        self._init_options = {}
        if "add_pooling_layer" in inspect.signature(self._model_class.__init__).parameters:
            self._init_options["add_pooling_layer"] = config.pooling == "pooler"
        self._forward_options = {}
        if "interpolate_pos_encoding" in inspect.signature(self._model_class.forward).parameters:
            self._forward_options["interpolate_pos_encoding"] = True

        self.standardise = Standardise(described["mean"], described["std"])
        if config.pretrained and config.weights is None:
            name, revision = name_and_revision(config.model)
            self.net = self._load_pretrained(config.model, name, revision=revision)
        else:
            self.net = self._model_class(self._config, **self._init_options)
        with torch.no_grad():
            self.out_features = self.eval()(torch.zeros(1, 3, *image_size)).shape[1]
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        output = self.net(pixel_values=self.standardise(images), **self._forward_options)
        if self._pooling == "pooler":
            if getattr(output, "pooler_output", None) is None:
                raise InputError("it has no pooler. Choose another pooling.")
            return output.pooler_output.flatten(1)
        tokens = output.last_hidden_state
        if tokens.ndim == 4:  # A convolutional network's map.
            tokens = tokens.flatten(2).mT
            extra = 0
        else:
            extra = self._extra_tokens(tokens.shape[1])
        mean = tokens[:, extra:].mean(1)
        if self._pooling == "mean" or (self._pooling == "auto" and not extra):
            return mean
        if not extra:
            raise InputError("it has no class token. Use pooling: mean.")
        return torch.cat([tokens[:, 0], mean], 1) if self._pooling == "cls_mean" else tokens[:, 0]

    def size_problem(self) -> str | None:
        return self._patch and patch_problem(self._image_size, self._patch)

    def load_weights(self, path: Path) -> None:
        """Load the file as transformers does, which knows each model's older names of layers."""
        stored = {k.removeprefix("backbone.net."): t for k, t in read_tensors(path).items()}
        self.net = self._load_pretrained(path, None, state_dict=stored)

    def parameters_by_block(self) -> Blocks:
        lists = (m for m in self.net.modules() if isinstance(m, nn.ModuleList | nn.Sequential))
        blocks = {m for listed in lists for m in listed if _is_named_as_a_block(m)}
        return split_where(self.net, blocks.__contains__)

    @property
    def _patch(self) -> tuple[int, int] | None:
        size = getattr(self._config, "patch_size", None)
        return (size, size) if isinstance(size, int) else None

    def _extra_tokens(self, tokens: int) -> int:
        """Count the class token and any registers, which stand before the patches."""
        if self._patch is None:
            return 0
        height, width = self._image_size
        rows, columns = self._patch
        extra = tokens - (height // rows) * (width // columns)
        return extra if 0 <= extra <= MOST_EXTRA_TOKENS else 0

    def _load_pretrained(self, source: object, name: str | None, **origin: Any) -> nn.Module:
        """Load all weights or none. transformers itself would leave a missing layer random."""
        with _quietly():
            net, loading = self._model_class.from_pretrained(
                name,
                config=self._config,
                dtype=torch.float32,
                output_loading_info=True,
                ignore_mismatched_sizes=True,
                **self._init_options | origin,
            )
        misfits = [*loading["missing_keys"], *(key for key, *_ in loading["mismatched_keys"])]
        if misfits:
            raise InputError(
                f"{source} has no weights that fit {some(sorted(misfits), 3)}. Name the model, "
                "options and pooling that it was saved with."
            )
        return net.train(self.training)


def _is_named_as_a_block(module: nn.Module) -> bool:
    return type(module).__name__.endswith(("Layer", "Block"))


def _description(repository: str | Path) -> dict[str, Any]:
    """Read a repository's network and input scaling. Of CLIP and its kind, take the image part."""
    import transformers

    content = read_config(repository)
    if content.get("model_type") not in transformers.CONFIG_MAPPING:
        raise InputError(
            f"{repository} is no model that transformers {transformers.__version__} knows. For a "
            "timm repository, use the backbone `timm`. A repository's own code is never run"
        )
    whole = transformers.AutoConfig.for_model(**content)
    network = getattr(whole, "vision_config", whole).to_diff_dict()
    name, revision = name_and_revision(repository)
    try:
        with _quietly():
            processor = transformers.AutoImageProcessor.from_pretrained(
                name, revision=revision, trust_remote_code=False
            )
    except (OSError, ValueError):
        raise InputError(
            f"{repository} has no preprocessor_config.json that says how to scale its images. "
            "Save the model's image processor beside it"
        ) from None
    scales = getattr(processor, "do_normalize", False)
    return {
        "network": {key: value for key, value in network.items() if key not in _NOT_THE_NETWORK},
        "mean": list(processor.image_mean) if scales else [0.0] * 3,
        "std": list(processor.image_std) if scales else [1.0] * 3,
    }


@contextmanager
def _quietly() -> Iterator[None]:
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
