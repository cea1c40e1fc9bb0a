"""Declares each option of a command once: its type, its limits, its help and its default.

An option is a parameter of the command's function, or a field of a record of `Options` that the
function takes. Its help is the last text in its annotation:

    folds: Annotated[int | None, Ge(2), "Make this many folds."] = None

From that come the function's keyword, its line in the docstring, its check and the flag.
"""

import csv
import dataclasses
import functools
import inspect
import math
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any, TypeVar

from ordbench.errors import InputError, unknown

R = TypeVar("R")
_WRONG_PATH = (
    PermissionError,
    FileNotFoundError,
    FileExistsError,
    NotADirectoryError,
    IsADirectoryError,
)


class Options:
    """The base of dataclasses whose fields are a command's options."""


@dataclass(frozen=True)
class GivenAs:
    """Marks an option that users give as `kind`, and that `convert` brings into the code's form.

    Where `kind` is a union, the command line gives its first type.
    """

    kind: Any
    convert: Callable[[Any], Any] = lambda value: value


class Only:
    """Marks a record of which a command takes only the named options."""

    def __init__(self, *names: str) -> None:
        self.names = names


def each(given: str | Path | Sequence[str | Path]) -> list[str]:
    """Take one value or several as a list."""
    return [str(given)] if isinstance(given, str | Path) else [*map(str, given)]


def split_at_commas(given: str | Sequence[Any]) -> list[Any]:
    """Split a text at its commas, and take a list as it is."""
    if isinstance(given, str):
        return [part.strip() for part in next(csv.reader([given], skipinitialspace=True))]
    return list(given)


def _names(given: str | Sequence[Any]) -> list[str]:
    return [str(name).strip() for name in split_at_commas(given)]


Location = str | Path
Repeated = Annotated[Sequence[str], GivenAs(list[str] | Location | Sequence[Location], each)]
"""A flag that may be given more than once."""
Names = Annotated[Sequence[str], GivenAs(str | Sequence[Any], _names)]
"""A list of names, which a flag gives as a,b,c."""


@dataclass(frozen=True)
class Option:
    parameter: Parameter
    """As users see it in the function's signature."""
    help: str
    convert: Callable[[Any], Any]
    record: str | None
    """The parameter whose record has this field, if it is no parameter itself."""

    def checked(self, value: Any) -> Any:
        """Validate and convert a value. An error calls the option by its flag."""
        from pydantic import ConfigDict, TypeAdapter, ValidationError

        config = ConfigDict(arbitrary_types_allowed=True)
        try:
            valid = TypeAdapter(self.parameter.annotation, config=config).validate_python(value)
        except ValidationError as error:
            name = self.parameter.name
            flag = name if self.parameter.default is Parameter.empty else flag_of(name)
            problem = error.errors()[0]["msg"].removeprefix("Input ")
            if isinstance(value, float) and not math.isfinite(value):
                problem = "should be a finite number"
            raise InputError(f"{flag}: {problem} (got {value!r})") from None
        return self.convert(valid)


def flag_of(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"


def command(function: Callable[..., R]) -> Callable[..., R]:
    """Give a function one checked keyword for each field of the `Options` that it takes.

    A wrong argument or an unusable path then raises InputError.
    """
    options = options_of(function)
    records = {name: kind for name, kind, _ in _records(function)}
    signature = inspect.signature(function).replace(
        parameters=[option.parameter for option in options.values()]
    )

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> R:
        for name in keywords.keys() - options.keys():
            raise InputError(unknown("keyword", name, options))
        own: dict[str, Any] = {}
        fields: dict[str, dict[str, Any]] = {name: {} for name in records}
        for name, value in signature.bind(*args, **keywords).arguments.items():
            option = options[name]
            if value is not option.parameter.default:
                (fields[option.record] if option.record else own)[name] = option.checked(value)
        try:
            return function(**own, **{name: records[name](**fields[name]) for name in records})
        except _WRONG_PATH as error:
            if error.filename is None:
                raise
            raise InputError(f"{error.filename}: {error.strerror}.") from None

    call.__signature__ = signature  # type: ignore[attr-defined]
    lines = "".join(f"\n    {name}: {option.help}" for name, option in options.items())
    call.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:{lines}"
    return call


def options_of(function: Callable[..., Any]) -> dict[str, Option]:
    """List a command's options in order. Its own parameters replace fields of the same name."""
    parameters = inspect.signature(inspect.unwrap(function)).parameters
    records = {name: (kind, only) for name, kind, only in _records(function)}
    options = {}
    for name, parameter in parameters.items():
        if name not in records:
            options[name] = _option(parameter, None)
            continue
        kind, only = records[name]
        for field in dataclasses.fields(kind):
            if field.name not in parameters and (only is None or field.name in only.names):
                keyword = Parameter(
                    field.name, Parameter.KEYWORD_ONLY, default=field.default, annotation=field.type
                )
                options[field.name] = _option(keyword, name)
    return options


def _records(function: Callable[..., Any]) -> Iterator[tuple[str, Any, Only | None]]:
    """Yield the name, the class and any `Only` of each parameter that is a record of options."""
    for name, parameter in inspect.signature(inspect.unwrap(function)).parameters.items():
        kind, marks = _split(parameter.annotation)
        if isinstance(kind, type) and issubclass(kind, Options):
            yield name, kind, next(iter(marks), None)


def _option(parameter: Parameter, record: str | None) -> Option:
    kind, marks = _split(parameter.annotation)
    texts = [mark for mark in marks if isinstance(mark, str)]
    limits = [mark for mark in marks if not isinstance(mark, str | GivenAs)]
    given_as = next((mark for mark in marks if isinstance(mark, GivenAs)), GivenAs(kind))
    kind = Annotated[given_as.kind, *limits] if limits else given_as.kind
    default = None if parameter.default == () else parameter.default
    public = parameter.replace(annotation=kind, default=default)
    return Option(public, texts[-1] if texts else "", given_as.convert, record)


def _split(annotation: Any) -> tuple[Any, Sequence[Any]]:
    """Separate a type from the marks that `Annotated` adds to it."""
    if typing.get_origin(annotation) is Annotated:
        return annotation.__origin__, annotation.__metadata__
    return annotation, ()
