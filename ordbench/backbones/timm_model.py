"""Any timm model without its classifier, with the input scaling that timm records for it."""

import difflib
import inspect
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, cast

import timm
import torch
from pydantic import Field, ValidationInfo, field_validator, model_validator
from timm.data.config import resolve_model_data_config
from timm.layers.patch_embed import PatchEmbed
from torch import Tensor, nn

from ordbench.backbones.base import Backbone, Standardise, patch_problem, tokens_and_positions
from ordbench.backbones.blocks import Blocks, merge_minor_groups
from ordbench.backbones.repositories import RepositoryConfig, read_config, weights_file
from ordbench.backbones.weights import load_exactly, read_weights
from ordbench.errors import InputError, SettingError
from ordbench.files import user_path

HUB = "hf-hub:"
LOCAL = "local-dir:"


class TimmModel(Backbone):
    """A model from timm's own list, from the Hub or from a local folder."""

    class Config(RepositoryConfig):
        pretrained: bool = False
        """It is true for a name that has a tag or is a repository's, unless it is written out."""
        options: dict[str, Any] = Field(default_factory=dict)
        """Passed on to the model's constructor, such as `drop_path_rate`."""
        description: dict[str, Any] | None = None
        """What a repository's config.json says. ordbench fills it in, so as not to need that."""

        def hub_name(self) -> str | None:
            if self.description is None and self.model.startswith(HUB):
                return self.model.removeprefix(HUB)
            is_listed = self.pretrained and timm.is_model(self.model)
            listed = timm.get_pretrained_cfg(self.model) if is_listed else None
            return listed.hf_hub_id if listed else None

        def described(self) -> dict[str, Any]:
            """Return the `description`, and fetch it first if the model is on the Hub."""
            if self.description is None and self.model.startswith(HUB):
                return _description(self.on_the_hub())
            return self.description or {}

        def resolved_from(self, folder: Path) -> Self:
            if not self.model.startswith(LOCAL):
                return self.pinned()
            place = (folder / user_path(self.model.removeprefix(LOCAL))).resolve()
            description = _description(place)
            weights = str(weights_file(place)) if self.pretrained else self.weights
            found = {"model": description["architecture"], "description": description}
            return self.model_copy(update=found | {"pretrained": False, "weights": weights})

        def without_downloads(self) -> Self:
            found = {"description": self.described() or None, "pretrained": False}
            return super().without_downloads().model_copy(update=found)

        @model_validator(mode="before")
        @classmethod
        def _name_implies_weights(cls, values: Any) -> Any:
            if "pretrained" in values or values.get("weights"):
                return values
            model = str(values.get("model", ""))
            if "." in model or model.startswith((HUB, LOCAL)):
                return {**values, "pretrained": True}
            return values

        @field_validator("options")
        @classmethod
        def _refuse_derived_options(cls, options: dict[str, Any]) -> dict[str, Any]:
            for key in options.keys() & {"num_classes", "img_size", "in_chans", "pretrained"}:
                raise ValueError(f"{key} follows from the data and the other keys. Leave it out")
            return options

        @field_validator("model")
        @classmethod
        def _refuse_unknown_model(cls, model: str) -> str:
            # A search resolves thousands of settings, and listing timm's models is slow.
            is_known = timm.is_model_pretrained(model) if "." in model else timm.is_model(model)
            if not is_known and not model.startswith((HUB, LOCAL)):
                tagged = timm.list_pretrained() if "." in model else timm.list_models()
                nearest = difflib.get_close_matches(model, tagged, n=1)
                hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
                raise ValueError(f"unknown timm model {model!r}.{hint} See timm.list_models()")
            return model

        @field_validator("pretrained")
        @classmethod
        def _has_weights(cls, pretrained: bool, info: ValidationInfo) -> bool:
            model = info.data.get("model", "")
            if pretrained and timm.is_model(model) and not timm.is_model_pretrained(model):
                raise ValueError(f"timm has no pretrained weights for {model!r}")
            return pretrained

        @model_validator(mode="after")
        def _one_source_of_weights(self) -> Self:
            self.only_with("weights", pretrained=False)
            if self.frozen and not (self.weights or "pretrained" in self.model_fields_set):
                raise SettingError(
                    ("frozen",),
                    f"would fix the random weights of {self.model}. Add pretrained: true, or "
                    "write pretrained: false if random features are what you want",
                )
            return self

    def __init__(self, image_size: tuple[int, int], config: Config) -> None:
        super().__init__(image_size, config)
        self.net = _create(config, image_size)
        self._image_size = image_size
        scaling = resolve_model_data_config(self.net)
        self.standardise = Standardise(scaling["mean"], scaling["std"])
        # Models name their output width in several ways, so measure it.
        with torch.no_grad():
            self.out_features = self.net.eval()(torch.zeros(1, 3, *image_size)).shape[1]
        self.net.train()

    def size_problem(self) -> str | None:
        embeddings = (module for module in self.net.modules() if isinstance(module, PatchEmbed))
        if (first := next(embeddings, None)) is None or first.dynamic_img_pad:
            return None
        if first.proj.in_channels != 3:  # Its patches are of a feature map, which sees every pixel.
            return None
        return patch_problem(self._image_size, first.patch_size)

    def parameters_without_decay(self) -> list[Tensor]:
        return tokens_and_positions(self.net)

    def parameters_by_block(self) -> Blocks:
        """Use the groups that timm itself defines for layer-wise decay."""
        if not hasattr(self.net, "group_matcher"):
            return super().parameters_by_block()
        matcher = cast(Any, self.net).group_matcher(coarse=False)
        groups = timm.models.group_parameters(self.net, matcher, return_values=True)
        return merge_minor_groups(groups[number] for number in sorted(groups))

    def load_weights(self, path: Path) -> None:
        """Load the file's weights, except those of its classifier."""
        stored = read_weights(path, self.net)
        # With this, timm resamples position embeddings and renames other libraries' layers.
        if adapt := getattr(inspect.getmodule(self.net), "checkpoint_filter_fn", None):
            with suppress(Exception):  # Then the file is another model's, as loading will say.
                stored = adapt(dict(stored), self.net)
        needed = self.net.state_dict()
        classifier = getattr(self.net, "pretrained_cfg", {}).get("classifier") or ()
        kept = {n: t for n, t in stored.items() if n in needed or not n.startswith(classifier)}
        load_exactly(self.net, kept, path)

    def forward(self, images: Tensor) -> Tensor:
        return self.net(self.standardise(images))


def _create(config: TimmModel.Config, image_size: tuple[int, int]) -> nn.Module:
    described = config.described()
    name = described["architecture"] if config.description else config.model
    arguments = described.get("model_args", {}) | config.options
    known = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    inputs = known.to_dict() if known else {}
    inputs |= described.get("pretrained_cfg", {})
    if inputs.get("fixed_input_size"):  # timm resamples the position embeddings to our size.
        arguments["img_size"] = image_size
    if config.description:
        arguments["pretrained_cfg_overlay"] = described["pretrained_cfg"]
    elif name.startswith(HUB):
        name = HUB + config.on_the_hub()
    elif config.hub_name():
        arguments["pretrained_cfg_overlay"] = {"hf_hub_id": config.on_the_hub()}
    try:
        return timm.create_model(name, config.pretrained, **arguments | {"num_classes": 0})
    except TypeError as error:
        if not config.options:
            raise
        raise InputError(f"timm refuses its options ({error}).") from None


def _description(repository: str | Path) -> dict[str, Any]:
    """Keep what a repository's config.json says about the network and its input."""
    content = read_config(repository)
    if "architecture" not in content:
        raise InputError(
            f"{repository} is no timm model, as its config.json lacks 'architecture'. If it is one "
            "for the transformers library, use the backbone `transformers`"
        )
    inputs = content.get("pretrained_cfg", content)
    return {
        "architecture": content["architecture"],
        "model_args": content.get("model_args") or {},
        "pretrained_cfg": {
            k: inputs[k] for k in ("mean", "std", "fixed_input_size") if k in inputs
        },
    }
