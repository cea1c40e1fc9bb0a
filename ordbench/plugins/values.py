"""Collects the plain values that a class holds or reads, to compare it with its saved source."""

import ast
import inspect
from collections.abc import Container, Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

Values = dict[tuple[str, str], str]
"""Values as text, by the function that reads them and their name. An attribute has no function."""


def literal(value: object) -> str | None:
    """Write a plain value as code that is the same in every process. Others give None."""
    with suppress(ValueError, SyntaxError, TypeError):
        tree = ast.parse(repr(value), mode="eval")
        if type(ast.literal_eval(tree)) is type(value):
            for node in (node for node in ast.walk(tree) if isinstance(node, ast.Set)):
                node.elts.sort(key=ast.dump)
            return ast.unparse(tree)
    return None


def functions_in(value: Any, qualname: str) -> Iterator[FunctionType]:
    """Yield the functions that were written inside the definition `qualname`, unwrapped."""
    value = inspect.unwrap(getattr(value, "fget", value))  # `fget` is a property's function.
    if isinstance(value, type) and value.__qualname__.startswith(qualname):
        for member in vars(value).values():
            yield from functions_in(member, f"{value.__qualname__}.")
    elif isinstance(value, FunctionType) and value.__code__.co_qualname.startswith(qualname):
        yield value


def plain_values(cls: Any, modules: Container[str]) -> Values:
    """Collect a class's attributes, the defaults of its options and methods, and what it reads.

    `modules` are the user's own. Values other than literals and arrays are left out.
    """
    held = {name: value for name, value in inspect.getmembers_static(cls) if name[:2] != "__"}
    held |= {f"Config.{name}": field.default for name, field in cls.Config.model_fields.items()}
    methods = {name: f for name, f in held.items() if isinstance(f, FunctionType)}
    held |= {name: (f.__name__, literal(f.__defaults__)) for name, f in methods.items()}
    attributes = {("", name): text for name, value in held.items() if (text := _written(value))}
    return attributes | _globals_read(cls, modules)


def differing(a: Values, b: Values) -> set[str]:
    """Name the values that differ. A variable that only one side reads as a global is no change."""
    attributes = {(function, name) for function, name in a.keys() | b.keys() if not function}
    compared = attributes | (a.keys() & b.keys())
    return {name for _, name in (key for key in compared if a.get(key) != b.get(key))}


def _globals_read(cls: type, modules: Container[str]) -> Values:
    """Follow a class's code through the user's functions and modules, and collect what it reads."""
    found: Values = {}

    def is_users(module: str) -> bool:
        return module == cls.__module__ or module in modules

    bases = (base for base in cls.__mro__ if is_users(base.__module__))
    functions = [function for base in bases for function in functions_in(base, base.__qualname__)]
    for function in functions:  # The list grows on the way.
        names = sorted(_names(function.__code__))
        namespaces = [function.__globals__]
        for namespace in namespaces:
            for name, value in ((name, namespace[name]) for name in names if name in namespace):
                if inspect.ismodule(value):
                    if is_users(value.__name__) and all(vars(value) is not n for n in namespaces):
                        namespaces.append(vars(value))
                elif isinstance(value, FunctionType):
                    if is_users(value.__module__) and value not in functions:
                        functions.append(value)
                elif not name.startswith("__") and (text := _written(value)):
                    found[function.__name__, name] = text
    return found


def _names(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names, inner))


def _written(value: Any) -> str | None:
    is_array = hasattr(value, "tolist") and not isinstance(value, type)
    return repr(value.tolist()) if is_array else literal(value)
