"""A vision model of Hugging Face's transformers library, with a choice of pooling."""

import importlib.util
import inspect
from pathlib import Path
from typing import Any, Literal, Self

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn

from ordbench.backbones.base import Backbone, Standardise, patch_problem, tokens_and_positions
from ordbench.backbones.blocks import Blocks, split_where
from ordbench.backbones.repositories import RepositoryConfig, name_and_revision, weights_file
from ordbench.backbones.transformers_repository import (
    describe,
    has_trained_pooling,
    other_scaling,
    quietly,
)
from ordbench.backbones.weights import read_tensors
from ordbench.errors import InputError, some, unknown
from ordbench.files import user_path

MOST_EXTRA_TOKENS = 16
"""A model with more tokens than that beside its patches has merged or split the patches."""


class TransformersModel(Backbone):
    """A vision model that transformers knows. No code from its repository is ever run."""

    class Config(RepositoryConfig):
        model: str
        """A repository on the Hub, as `owner/name` or `owner/name@revision`, or a local folder."""
        pretrained: bool = True
        pooling: Literal["auto", "cls", "mean", "cls_mean", "pooler"] = "auto"
        """`auto` is the model's final norm or attention pool, else its class token or the mean."""
        options: dict[str, Any] = Field(default_factory=dict)
        """Changes to the model's configuration, such as `drop_path_rate`."""
        description: dict[str, Any] | None = None
        """What the repository says of the network. ordbench fills it in, so as not to need that."""
        processing: dict[str, Any] | None = None
        """What the processor does, if that is more than a mean and SD. ordbench fills it in."""

        @field_validator("model")
        @classmethod
        def _is_installed(cls, model: str) -> str:
            if importlib.util.find_spec("transformers") is None:
                raise ValueError("needs an extra package: pip install 'ordbench[transformers]'")
            return model

        def hub_name(self) -> str | None:
            downloads_weights = self.pretrained and self.weights is None
            return self.model if self.description is None or downloads_weights else None

        def described(self) -> dict[str, Any]:
            return self.description or describe(self.on_the_hub())

        def resolved_from(self, folder: Path) -> Self:
            if self.description:
                return self
            place = (folder / user_path(self.model.removeprefix("local-dir:"))).resolve()
            if not (self.model.startswith(("local-dir:", ".", "/", "~")) or place.is_dir()):
                pinned = self.pinned()
                return pinned._as_its_authors_meant(pinned.on_the_hub(), pinned.described())
            description = describe(place)
            weights = self.weights or (str(weights_file(place)) if self.pretrained else None)
            found = {"model": description["network"]["model_type"], "description": description}
            local = self._as_its_authors_meant(place, description)
            return local.model_copy(update=found | {"pretrained": False, "weights": weights})

        def _as_its_authors_meant(self, repository: str | Path, described: dict[str, Any]) -> Self:
            """Write out what the model needs beyond the defaults, which stored trials rely on."""
            config, kind = _config_and_class(self, described)
            found: dict[str, Any] = {
                "processing": self.processing or other_scaling(repository, described)
            }
            if getattr(config, "mask_ratio", 0):  # It would hide patches, even in evaluation.
                found["options"] = {"mask_ratio": 0.0} | self.options
            if self.pooling == "auto":
                with torch.device("meta"):
                    network = kind(config, **_pooler_options(kind, has_pooler=True))
                found["pooling"] = "pooler" if has_trained_pooling(network) else "auto"
            return self.model_copy(update=found)

        def without_downloads(self) -> Self:
            found = {"description": self.described(), "pretrained": False}
            return super().without_downloads().model_copy(update=found)

    def __init__(self, image_size: tuple[int, int], config: Config) -> None:
        super().__init__(image_size, config)
        described = config.described()
        self._config, self._model_class = _config_and_class(config, described)
        self._pooling = config.pooling
        self._image_size = image_size
        self._init_options = _pooler_options(self._model_class, config.pooling == "pooler")
        forward = inspect.signature(self._model_class.forward)
        self._interpolates_positions = "interpolate_pos_encoding" in forward.parameters

        scaling = config.processing or described
        self._channels = scaling.get("channels", [0, 1, 2])
        self.standardise = Standardise(scaling["mean"], scaling["std"])
        if config.pretrained and config.weights is None:
            name, commit = name_and_revision(config.on_the_hub())
            self.net = self._load_pretrained(config.model, name, revision=commit)
        else:
            self.net = self._model_class(self._config, **self._init_options)
        self.register_load_state_dict_pre_hook(type(self)._rename_stored_layers)  # type: ignore[no-untyped-call]
        with torch.no_grad():
            self.out_features = self.eval()(torch.zeros(1, 3, *image_size)).shape[1]
        self.train()

    def forward(self, images: Tensor) -> Tensor:
        if self._channels != [0, 1, 2]:
            images = torch.stack([images[:, channel] for channel in self._channels], 1)
        output = self.net(pixel_values=self.standardise(images), **self._forward_options(images))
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

    def parameters_without_decay(self) -> list[Tensor]:
        return tokens_and_positions(self.net)

    def parameters_by_block(self) -> Blocks:
        lists = (m for m in self.net.modules() if isinstance(m, nn.ModuleList | nn.Sequential))
        blocks = {m for listed in lists for m in listed if _is_named_as_a_block(m)}
        return split_where(self.net, blocks.__contains__)

    def _forward_options(self, images: Tensor) -> dict[str, Any]:
        options: dict[str, Any] = {}
        if self._interpolates_positions:
            options["interpolate_pos_encoding"] = True
        if self._config.model_type == "vit_mae" and self._config.mask_ratio == 0 and self._patch:
            # It sorts the patches by this, and would otherwise shuffle them in every call.
            order = torch.arange(self._patches(self._patch), device=images.device)
            options["noise"] = order.float().expand(len(images), -1)
        return options

    def _rename_stored_layers(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        """Let transformers rename the layers in a state that one of its earlier releases wrote."""
        start = f"{prefix}net."
        stored = {
            name.removeprefix(start): t for name, t in state.items() if name.startswith(start)
        }
        if stored and stored.keys() != self.net.state_dict().keys():
            for name in stored:
                del state[start + name]
            renamed = self._load_pretrained("the stored model", None, state_dict=stored)
            state.update(renamed.state_dict(prefix=start))

    def _patches(self, patch: tuple[int, int]) -> int:
        return (self._image_size[0] // patch[0]) * (self._image_size[1] // patch[1])

    @property
    def _patch(self) -> tuple[int, int] | None:
        size = getattr(self._config, "patch_size", None)
        return (size, size) if isinstance(size, int) else None

    def _extra_tokens(self, tokens: int) -> int:
        """Count the class token and any registers, which stand before the patches."""
        if self._patch is None:
            return 0
        extra = tokens - self._patches(self._patch)
        return extra if 0 <= extra <= MOST_EXTRA_TOKENS else 0

    def _load_pretrained(self, source: object, name: str | None, **origin: Any) -> nn.Module:
        """Load all weights or none. transformers itself would leave a missing layer random."""
        with quietly():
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


def _config_and_class(
    config: TransformersModel.Config, described: dict[str, Any]
) -> tuple[Any, Any]:
    """Return the library's configuration of the network, with our options, and its class."""
    import transformers

    network = transformers.AutoConfig.for_model(**described["network"])
    for key, value in config.options.items():
        if not hasattr(network, key):
            raise InputError(f"{unknown('option', key, network.to_dict())}.")
        is_whole = type(value) is int and isinstance(getattr(network, key), float)
        setattr(network, key, float(value) if is_whole else value)  # The library checks types.
    kind: Any = transformers.MODEL_MAPPING[type(network)]
    if kind.main_input_name != "pixel_values":
        raise InputError(f"{config.model} is no model of images.")
    return network, kind


def _pooler_options(kind: Any, has_pooler: bool) -> dict[str, bool]:
    is_optional = "add_pooling_layer" in inspect.signature(kind.__init__).parameters
    return {"add_pooling_layer": has_pooler} if is_optional else {}


def _is_named_as_a_block(module: nn.Module) -> bool:
    return type(module).__name__.endswith(("Layer", "Block"))
