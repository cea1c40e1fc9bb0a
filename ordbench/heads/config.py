"""The base class of heads' options, through which any head with probabilities takes any loss."""

import typing
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import SerializationInfo, field_validator, model_serializer

from ordbench.heads import LOSSES
from ordbench.heads.losses import LossName
from ordbench.registry import Component, names_code
from ordbench.settings import Settings, listed_values

_UNDECLARED = object()


class HeadConfig(Settings):
    """The head's options in a sweep file."""

    loss: Annotated[Any, _UNDECLARED] = None
    """A loss to take the place of the head's `loss` method, unless a subclass declares this key."""

    def smallest_batch(self) -> int:
        """Return the smallest batch that the head can learn from. Planning refuses less."""
        return self.loss_component.config.smallest_batch() if self.loss_component else 1

    @property
    def loss_component(self) -> Component[Any, Any] | None:
        """The loss as a component, however it was written. It is None for a head's own loss."""
        if isinstance(self.loss, Component):
            return self.loss
        is_shared = self.takes_any_loss() and self.loss in LOSSES.entries
        return LOSSES.component(self.loss) if is_shared else None

    @classmethod
    def declares_loss(cls) -> bool:
        """Say whether the head has a `loss` option of its own, and so applies it itself."""
        return _UNDECLARED not in cls.model_fields["loss"].metadata

    @classmethod
    def takes_any_loss(cls) -> bool:
        """Say whether `loss` may be any loss of the registry, or a plug-in."""
        return not cls.declares_loss()

    @field_validator("loss", mode="wrap")
    @classmethod
    def _choose_loss(cls, written: Any, parse: Callable[[Any], Any]) -> Any:
        """Load the loss that is written, and keep it as text if it is a `LossName`.

        Trial ids hold those as text, and heads, stored plug-ins too, ask `config.loss == "nll"`.
        """
        declared = cls.model_fields["loss"].annotation
        if written is None and not cls.declares_loss():
            return None
        if not cls.takes_any_loss() or written in listed_values(declared):
            return parse(written)
        takes_any_text = cls.declares_loss() and declared in (str, Any)
        if takes_any_text and isinstance(written, str) and not names_code(written):
            return written  # It may be the head's own. Planning tries it out.
        chosen = LOSSES.component(written)
        is_built_in = LOSSES.built_in_name(chosen.kind) is not None
        return chosen.name if is_built_in and chosen.name in typing.get_args(LossName) else chosen

    @model_serializer(mode="wrap")
    def _written(self, write: Callable[[Any], dict[str, Any]], info: SerializationInfo) -> Any:
        """Write a loss with its options, and leave the key out where it is not used."""
        if isinstance(self.loss, Component):
            # pydantic cannot write a component, so a name holds its place.
            values = write(self.model_copy(update={"loss": "nll"}))
            return values | {"loss": self.loss.written(info.exclude_defaults)}
        values = write(self)
        if self.loss is None and not self.declares_loss():
            values.pop("loss", None)
        return values
