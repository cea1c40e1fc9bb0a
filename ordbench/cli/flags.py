"""Makes a command's flags and help from a function of the API, so that each is defined once."""

import inspect
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import typer

from ordbench.arguments import flag_of, options_of

Command = Callable[..., None]

_SPELLINGS = {
    "from_": ["--from"],
    "follow": ["--follow", "-f"],
    "higher_is_better": ["--higher-is-better/--lower-is-better"],
}


def flags_of(
    function: Callable[..., Any], without: Collection[str] = (), panels: Mapping[str, str] = {}
) -> Callable[[Command], Command]:
    """Give a command the options of an API function, which it then receives as keywords.

    Args:
        function: The API function, which also gives the command's help.
        without: The options to leave out.
        panels: The title of each group of flags in the help, by the group's first flag.
    """

    def decorate(command: Command) -> Command:
        # The command's own parameters, such as --json, replace the options of the same name.
        own = dict(inspect.signature(command).parameters)
        own.pop("flags", None)
        flags = []
        panel = None
        for name, option in options_of(function).items():
            panel = panels.get(name, panel)
            if name not in (*without, "observer"):
                flags.append(_as_flag(own.pop(name, option.parameter), option.help, panel))
        flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in (*flags, *own.values())]
        command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        command.__annotations__ = {flag.name: flag.annotation for flag in flags}
        command.__doc__ = (function.__doc__ or "").partition("\n")[0]
        return command

    return decorate


def _as_flag(parameter: inspect.Parameter, text: str, panel: str | None) -> inspect.Parameter:
    kind = parameter.annotation
    # Where Python takes several types, the command line gives the first.
    while typing.get_origin(kind) in (Annotated, typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    names = _SPELLINGS.get(parameter.name, [])
    if parameter.default is False and not names:  # Without a --no-… form.
        names = [flag_of(parameter.name)]
    if parameter.kind == parameter.KEYWORD_ONLY or parameter.name == "store":
        flag = typer.Option(*names, help=text, rich_help_panel=panel)
    else:
        flag = typer.Argument(help=text)
    return parameter.replace(annotation=Annotated[kind, flag])
