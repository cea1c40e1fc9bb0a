"""Reads a YAML file as people type it, and remembers the line of each key for messages."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from ordbench.backbones import BACKBONES
from ordbench.errors import InputError
from ordbench.heads import HEADS, LOSSES
from ordbench.registry import PluginRegistry
from ordbench.text import decode_text

Place = tuple[str, ...]
MOST_BYTES, MOST_DEPTH, MOST_VALUES = 250_000, 20, 100_000
MOST_CHARACTERS, MOST_DIGITS = 2_000_000, 100
_TAG = "tag:yaml.org,2002:"
_INT = re.compile(r"[-+]?\d+")
_FLOAT = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_KINDS: tuple[PluginRegistry[Any], ...] = (HEADS, BACKBONES, LOSSES)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


@dataclass(frozen=True)
class Document:
    path: Path
    content: Any
    lines: dict[Place, int]
    source: bytes
    classes: Mapping[str, type] = field(default_factory=dict)
    """The classes in a dict from Python, by the names that stand for them in `content`."""

    @classmethod
    def of_dict(cls, values: Mapping[str, Any]) -> Self:
        """Treat a dict as a file in the working folder, so that both are checked alike."""
        classes: dict[str, type] = {}

        def as_json(value: Any) -> Any:
            if isinstance(value, type):
                if built_in := next(filter(None, (r.built_in_name(value) for r in _KINDS)), None):
                    return built_in
                name, taken = value.__name__, [name for kind in _KINDS for name in kind.entries]
                while name in taken or classes.setdefault(name, value) is not value:
                    name += "'"
                return name
            if isinstance(value, os.PathLike):
                return os.fspath(value)
            if isinstance(value, Mapping | range):
                return list(value) if isinstance(value, range) else dict(value)
            if hasattr(value, "tolist"):  # A NumPy number or array.
                return value.tolist()
            kind = type(value).__name__
            raise TypeError(f"it holds a {kind}. Give plain values, or a class and not an instance")

        try:
            text = json.dumps(dict(values), default=as_json, ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise InputError(f"the sweep cannot be read: {error}.") from None
        return replace(cls.parse(Path("sweep"), text.encode()), lines={}, classes=classes)

    @classmethod
    def read(cls, path: Path) -> Self:
        if not path.is_file():
            raise InputError(f"the sweep file {path} does not exist. Check the path.")
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path} has more than {MOST_BYTES:,} bytes, the limit. Split it.")
        return cls.parse(path, path.read_bytes())

    @classmethod
    def parse(cls, path: Path, source: bytes) -> Self:
        text = decode_text(source)
        try:
            root = yaml.compose(text, _ShallowLoader)
            reader = _Reader(path)
            return cls(path, root and reader.value(root, ()), reader.lines, source)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            message = f"{path}, line {line}: not valid YAML: {error.problem}."
            before, found, _ = text.partition("\N{NO-BREAK SPACE}")
            if found:
                line = before.count("\n") + 1
                message += f" Line {line} has a no-break space. Type a plain one in its place."
            raise InputError(message) from None
        except yaml.YAMLError:
            raise InputError(f"{path} is not plain text. Save it as UTF-8.") from None
        except RecursionError:
            problem = f"nests more than {MOST_DEPTH} deep, the limit, or an alias holds itself"
            raise InputError(f"{path} {problem}.") from None

    def error(self, place: Place, problem: str) -> InputError:
        """Make an error about `place`, with its line or that of the nearest key above it."""
        above = (place[:depth] for depth in range(len(place), 0, -1))
        line = next((f", line {self.lines[key]}" for key in above if key in self.lines), "")
        return InputError(": ".join(filter(None, (f"{self.path}{line}", ".".join(place), problem))))


def plain_value(text: str) -> Any:
    """Read a value by YAML 1.2. PyYAML would read `1e-3` as text, `no` as false and 010 as 8."""
    if len(text) <= MOST_DIGITS and _FLOAT.fullmatch(text):
        return int(text) if _INT.fullmatch(text) else float(text)
    return _WORDS.get(text.lower(), text)


class _ShallowLoader(yaml.SafeLoader):
    """Refuses deep nesting early, since PyYAML's time grows with the square of the depth."""

    def fetch_more_tokens(self) -> None:
        if self.flow_level + len(self.indents) > MOST_DEPTH:
            raise RecursionError
        super().fetch_more_tokens()


class _Reader:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self.values = 0
        self.characters = 0

    def value(self, node: yaml.Node, place: Place) -> Any:
        self.values += 1
        if self.values > MOST_VALUES:  # Nested aliases multiply.
            raise InputError(f"{self.path} holds more than {MOST_VALUES:,} values. Split it.")
        if not node.tag.startswith(_TAG) or "python/" in node.tag:
            line = node.start_mark.line + 1
            raise InputError(
                f"{self.path}, line {line}: tags are not allowed. Leave out {node.tag}."
            )
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, place)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, place) for item in node.value]
        text = self._counted(node.value)
        if getattr(node, "style", None) or place == ("name",):  # Quoted, or a name such as 007.
            return text
        return plain_value(text)

    def _counted(self, text: str) -> str:
        self.characters += len(text)
        if self.characters > MOST_CHARACTERS:
            limit = f"{MOST_CHARACTERS:,} characters once its aliases are expanded"
            raise InputError(f"{self.path} holds more than {limit}. Split it.")
        return text

    def _mapping(self, node: yaml.MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        direct: dict[str, Any] = {}
        for key, child in node.value:
            where = f"{self.path}, line {key.start_mark.line + 1}"
            if key.tag == f"{_TAG}merge":
                for part in child.value if isinstance(child, yaml.SequenceNode) else [child]:
                    if not isinstance(part, yaml.MappingNode):
                        raise InputError(f"{where}: << takes a mapping or a list of them.")
                    merged = self.value(part, place) | merged
            elif not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{where}: a key has to be plain text.")
            elif self._counted(key.value) in direct:
                raise InputError(f"{where}: the key {key.value!r} is repeated. Keep one.")
            else:
                self.lines[*place, key.value] = key.start_mark.line + 1
                direct[key.value] = self.value(child, (*place, key.value))
        return merged | direct
