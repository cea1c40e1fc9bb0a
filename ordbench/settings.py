"""Frozen, validated settings, with errors worded for the person who typed them."""

import json
import types
import typing
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from ordbench.errors import NoEffectError, SettingError, shown, unknown

Space = dict[str, dict[str, list[Any]]]
"""Ranges by key, as a sweep file's `space` writes them."""


class Settings(BaseModel):
    """A section of a sweep file, or a component's options. It refuses unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate `values`, raising SettingError for the first that is wrong."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also makes the right one missing, and is the better thing to name.
            first = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
            key = tuple(part for part in first["loc"] if isinstance(part, str))
            if isinstance(cause := first.get("ctx", {}).get("error"), SettingError):
                raise type(cause)((*key, *cause.key), cause.problem) from None
            raise SettingError(key, cls._explain(key, first)) from None

    def changed(self) -> dict[str, Any]:
        """Return the values that differ from their defaults. A trial's id depends only on these."""
        # Some versions of pydantic keep a default whose field has a serializer of its own.
        fields = type(self).model_fields.items()
        same = {key for key, field in fields if getattr(self, key) == field.default}
        return self.model_dump(mode="json", exclude_defaults=True, exclude=same)

    def only_with(self, key: str, **needed: Any) -> None:
        """Refuse a changed `key` unless each needed key has its value, or one in its tuple.

        An option without effect would train the same model twice under two names.
        """
        if getattr(self, key) == type(self).model_fields[key].default:
            return
        for other, values in needed.items():
            allowed = values if isinstance(values, tuple) else (values,)
            if (actual := getattr(self, other)) not in allowed:
                choices = " or ".join(map(describe_value, allowed))
                actual = describe_value(getattr(actual, "name", actual))
                problem = f"applies only with {other}: {choices}, not {actual}"
                raise NoEffectError((key,), problem)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_one(cls, value: Any, info: ValidationInfo) -> Any:
        kind = cls.model_fields[info.field_name or ""].annotation
        if isinstance(value, bool) and _is_number(kind):
            raise ValueError(f"expected a number, not {str(value).lower()}")
        return value

    @classmethod
    def _explain(cls, key: tuple[str, ...], error: Mapping[str, Any]) -> str:
        owner: Any = cls
        for part in key[:-1]:
            owner = owner.model_fields[part].annotation
            owner = next(iter(typing.get_args(owner)), owner)  # Unwraps an optional section.
        match error["type"]:
            case "extra_forbidden" if owner.model_fields:
                return unknown("key", key[-1], owner.model_fields)
            case "extra_forbidden":
                return f"unknown key {key[-1]!r}. There are no options here"
            case "literal_error":
                options = map(str, typing.get_args(owner.model_fields[key[-1]].annotation))
                return unknown(key[-1], error["input"], options)
            case "missing":
                return "is missing"
            case "model_type" | "dict_type":
                return f"expected a mapping of keys to values, not {shown(error['input'])}"
            case "value_error":
                return str(error["ctx"]["error"])
        return f"{error['msg'].replace('Input should', 'should')} (got {shown(error['input'])})"


def _is_number(kind: Any) -> bool:
    """Say whether a type is int or float, even if it is constrained or optional."""
    if typing.get_origin(kind) in (typing.Annotated, typing.Union, types.UnionType):
        return _is_number(typing.get_args(kind)[0])
    return kind in (int, float)


def listed_values(kind: Any) -> tuple[Any, ...]:
    """List the values of a Literal type, or of all the Literal types in a union."""
    if typing.get_origin(kind) is typing.Literal:
        return typing.get_args(kind)
    return tuple(value for part in typing.get_args(kind) for value in listed_values(part))


def describe_value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def describe_component(written: Any) -> str:
    """Write a name, or a mapping of `name` and options, as in "cdw_ce (alpha=2.0)"."""
    if not isinstance(written, Mapping) or "name" not in written:
        return describe_value(written)
    options = describe_setting({key: value for key, value in written.items() if key != "name"})
    return f"{written['name']} ({options})" if options else str(written["name"])


def describe_setting(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{key}={describe_value(value)}" for key, value in setting.items())
