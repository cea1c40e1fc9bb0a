"""Writes a class from a script, a notebook or a function as a module that imports on its own."""

import ast
import dis
import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from ordbench.errors import InputError
from ordbench.plugins.values import functions_in, literal

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)


class Standalone:
    """Collects the statements that define a class and all that its code uses, in a valid order."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        self._values: dict[str, object] = {cls.__name__: cls}
        self._globals: list[tuple[dict[str, Any], str]] = []
        self._statements: list[str] = []
        self._define(cls)
        self.text = "\n".join(dict.fromkeys(self._statements)) + "\n"

    def is_current(self) -> bool:
        """Say whether the globals that the class uses still hold the same objects."""
        return all(namespace.get(name) is self._values[name] for namespace, name in self._globals)

    def _define(self, value: Any) -> None:
        """Add what a `class` or `def` needs at once, then itself, then what its calls need."""
        functions = list(functions_in(value, value.__qualname__))
        namespace = functions[0].__globals__ if functions else vars(sys.modules[value.__module__])
        text = ast.unparse(_definition(value, functions, namespace))
        scope = namespace | _local_variables(value, functions)
        if type(scope.get("annotations")).__module__ == "__future__":
            self._statements.insert(0, "from __future__ import annotations")
        for opnames in (["LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"], ["LOAD_GLOBAL"]):
            for name in filter(scope.__contains__, _names_read(compile(text, "", "exec"), opnames)):
                self._add(name, scope[name], namespace)
                self._statements += _submodule_imports(name, scope[name], text)
                if namespace.get(name) is scope[name]:
                    self._globals.append((namespace, name))
            self._statements.append(text)  # Of equal statements, only the first is kept.

    def _add(self, name: str, value: Any, namespace: dict[str, Any]) -> None:
        if name in self._values:
            if self._values[name] is not value:
                raise InputError(f"it uses two different things named {name!r}")
            return
        self._values[name] = value
        if inspect.ismodule(value):
            self._statements.append(f"import {value.__name__} as {name}")
        elif text := literal(value):
            self._statements.append(f"{name} = {text}")
        elif statement := _from_import(name, value, namespace):
            self._statements.append(statement)
        elif not isinstance(inspect.unwrap(value), type | FunctionType) or "<" in value.__name__:
            raise InputError(f"it uses the variable {name!r}, which is a {type(value).__name__}")
        elif value.__name__ == name:
            self._define(value)
        else:
            self._add(value.__name__, value, namespace)
            self._statements.append(f"{name} = {value.__name__}")


def _parsed_sources(namespace: dict[str, Any]) -> Iterator[ast.Module]:
    """Parse the file of these globals, and then the notebook's cells from the newest back.

    A cell is an entry of `linecache` without a file time. IPython's `_ih` has the cells in order.
    """
    cells = ["".join(e[2]) for e in linecache.cache.values() if len(e) == 4 and e[1] is None]
    script = "".join(linecache.getlines(namespace.get("__file__", "")))
    for text in reversed([*cells, *namespace.get("_ih", []), script]):
        with suppress(SyntaxError):
            yield ast.parse(text)


def _definition(value: Any, functions: list[FunctionType], namespace: dict[str, Any]) -> ast.AST:
    """Find the statement that made `value`. A function in it knows the exact file and line."""
    code = functions[0].__code__ if functions else None
    exact = [ast.parse("".join(linecache.getlines(code.co_filename)))] if code else None
    nodes: list[Any] = []
    for tree in exact or _parsed_sources(namespace):
        nodes = [tree]
        for name in value.__qualname__.replace("<locals>.", "").split("."):
            inside = (node for outer in nodes for node in ast.walk(outer))
            nodes = [n for n in inside if isinstance(n, _DEFINITIONS) and n.name == name]
        if code:  # The first one that ends after the function's line is the one that holds it.
            nodes = [node for node in nodes if node.end_lineno >= code.co_firstlineno]
            nodes = sorted(nodes, key=lambda node: node.end_lineno)[:1]
        if nodes:
            break
    if len(nodes) != 1:
        raise InputError(f"the source of {value.__name__} is missing, or is there more than once")
    return nodes[0]


def _local_variables(value: Any, functions: list[FunctionType]) -> dict[str, Any]:
    """Collect what a definition takes from the functions around it, and its base classes."""
    variables: dict[str, Any] = {}
    for frame, _ in traceback.walk_stack(None):
        if value.__qualname__.startswith(f"{frame.f_code.co_qualname}.<locals>."):
            variables = frame.f_locals | variables
    for function in functions:
        variables |= inspect.getclosurevars(function).nonlocals
    return variables | {base.__name__: base for base in getattr(value, "__bases__", ())}


def _names_read(code: CodeType, opnames: list[str]) -> Iterator[str]:
    """Yield the outside names that `code` reads with one of these instructions."""
    assigned = {"__name__", "__annotations__"}
    for step in dis.get_instructions(code):
        if step.opname == "STORE_NAME":
            assigned.add(step.argval)
        elif step.opname in opnames and step.argval not in assigned:
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _names_read(step.argval, opnames)


def _submodule_imports(name: str, value: object, text: str) -> Iterator[str]:
    """Import `a.b` where `text` uses it, since `import a` may not."""
    for path in re.findall(rf"\b{name}\.([\w.]+)", text):
        member = value
        for part in path.split("."):
            if inspect.ismodule(member := getattr(member, part, None)) and member.__spec__:
                yield f"import {member.__name__}"


def _from_import(name: str, value: Any, namespace: dict[str, Any]) -> str | None:
    """Import `value` from where the user's code did, or else from the module that defines it."""
    nodes = (node for tree in _parsed_sources(namespace) for node in ast.walk(tree))
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom))
    places = [(n.module, a.name) for n in imports for a in n.names if name in (a.name, a.asname)]
    places.append((getattr(value, "__module__", ""), getattr(value, "__name__", "")))
    for module, key in places:
        is_elsewhere = module not in ("__main__", namespace.get("__name__"))
        if is_elsewhere and getattr(sys.modules.get(module or ""), key, None) is value:
            return f"from {module} import {key} as {name}"
    return None
