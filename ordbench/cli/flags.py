"""Makes a command's flags and help from a function of the API, so that each is defined once."""

import inspect
import re
import types
import typing
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]

_SPELLINGS = {
    "follow": ["--follow", "-f"],
    "higher_is_better": ["--higher-is-better/--lower-is-better"],
}
_ONLY_IN_PYTHON = ("observer", "flags_of_run", "flags_of_report", "flags_of_shard")


def flags_of(
    *functions: Callable[..., Any], without: Collection[str] = (), panels: Mapping[str, str] = {}
) -> Callable[[Command], Command]:
    """Give a command the parameters of API functions, which it then receives as keywords.

    Args:
        functions: The first one gives the command's help. Later ones add their other parameters.
        without: The parameters to leave out.
        panels: The title of each group of flags in the help, by the group's first flag.
    """

    def decorate(command: Command) -> Command:
        # The command's own parameters, such as --json, replace those of the same name.
        declared = inspect.signature(command).parameters
        parameters: dict[str, inspect.Parameter] = {}
        panel = None
        for function in functions:
            helps = dict(re.findall(r"^ {4}(\w+): (.*)", inspect.getdoc(function) or "", re.M))
            for name, parameter in inspect.signature(function).parameters.items():
                panel = panels.get(name, panel)
                if name not in (*without, *_ONLY_IN_PYTHON, *parameters):
                    parameters[name] = _as_flag(declared.get(name, parameter), helps[name], panel)
        extras = [p for name, p in declared.items() if name not in (*parameters, "flags")]
        flags = [p.replace(kind=p.KEYWORD_ONLY) for p in (*parameters.values(), *extras)]
        command.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
        command.__annotations__ = {flag.name: flag.annotation for flag in flags}
        command.__doc__ = (functions[0].__doc__ or "").partition("\n")[0]
        return command

    return decorate


def _as_flag(parameter: inspect.Parameter, text: str, panel: str | None) -> inspect.Parameter:
    kind = parameter.annotation
    if isinstance(kind, str):  # Python also takes a DataFrame, which is slow to import.
        kind = str
    # Where Python takes several types, the command line gives the first.
    while typing.get_origin(kind) in (Annotated, typing.Union, types.UnionType):
        kind = typing.get_args(kind)[0]
    names = _SPELLINGS.get(parameter.name, [])
    if parameter.default is False and not names:  # Without a --no-… form.
        names = [f"--{parameter.name.replace('_', '-')}"]
    if parameter.kind == parameter.KEYWORD_ONLY or parameter.name == "store":
        flag = typer.Option(*names, help=text, rich_help_panel=panel)
    else:
        flag = typer.Argument(help=text)
    return parameter.replace(annotation=Annotated[kind, flag])
