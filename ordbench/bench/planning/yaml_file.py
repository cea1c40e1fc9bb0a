"""Reads a sweep file as YAML 1.2, and remembers the line of each key for messages."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, Self

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.tokens import ScalarToken

from ordbench.backbones import BACKBONES
from ordbench.errors import InputError, SettingError
from ordbench.files import user_path
from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES
from ordbench.registry import PluginRegistry
from ordbench.text import decode_text

Place = tuple[str, ...]
"""The keys that lead to a value, such as ("train", "lr")."""
MOST_BYTES = 250_000
MOST_DEPTH = 20
MOST_VALUES = 100_000
MOST_CHARACTERS = 2_000_000
_TAG = "tag:yaml.org,2002:"
_SCALAR_TAGS = {_TAG + kind for kind in ("null", "bool", "int", "float")}
_YAML_1_2 = YAML(typ="safe", pure=True)
_REGISTRIES: tuple[PluginRegistry[Any], ...] = (HEADS, BACKBONES, LOSSES, FEATURE_METHODS)


@dataclass(frozen=True)
class Document:
    """The plain values of a sweep file, and the line on which each key stands."""

    path: Path
    content: Any
    lines: dict[Place, int]
    source: bytes
    classes: Mapping[str, type] = field(default_factory=dict)
    """The classes in a dict from Python, by the names that stand for them in `content`."""

    @classmethod
    def of(cls, source: str | Path | Mapping[str, Any]) -> Self:
        """Read a file, or a dict with the same keys."""
        return cls.of_dict(source) if isinstance(source, Mapping) else cls.read(user_path(source))

    @classmethod
    def of_dict(cls, values: Mapping[str, Any]) -> Self:
        """Treat a dict as a file in the working folder, so that both are checked alike."""
        classes: dict[str, type] = {}

        def as_json(value: Any) -> Any:
            if isinstance(value, type):
                return _name_class(value, classes)
            if isinstance(value, os.PathLike):
                return os.fspath(value)
            if isinstance(value, Mapping):
                return dict(value)
            if isinstance(value, range):
                return list(value)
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
        yaml = YAML(typ="safe", pure=True)
        yaml.max_depth = MOST_DEPTH + 1  # It counts a scalar as one more level.
        try:
            root = yaml.compose(_with_spaces_after_keys(text))
            reader = _Reader(path)
            content = None if root is None else reader.value(root, ())
        except (MaxDepthExceededError, RecursionError):
            problem = f"nests more than {MOST_DEPTH} deep, the limit, or an alias holds itself"
            raise InputError(f"{path} {problem}.") from None
        except MarkedYAMLError as error:
            raise InputError(f"{path}, {_describe_syntax_error(error, text)}") from None
        except YAMLError:
            raise InputError(f"{path} is not plain text. Save it as UTF-8.") from None
        except AssertionError:  # That is how ruamel.yaml refuses a version.
            raise InputError(f"{path} names an unknown version. Leave out its %YAML.") from None
        return cls(path, content, reader.lines, source)

    def error(self, place: Place, problem: str) -> InputError:
        """Make an error about `place`, with its line or that of the nearest key above it."""
        above = (place[:depth] for depth in range(len(place), 0, -1))
        line = next((f", line {self.lines[key]}" for key in above if key in self.lines), "")
        return InputError(": ".join(filter(None, (f"{self.path}{line}", ".".join(place), problem))))

    @contextmanager
    def errors_at(self, place: Place) -> Iterator[None]:
        """Give a SettingError from the block the file and line of its key under `place`."""
        try:
            yield
        except SettingError as error:
            raise self.error((*place, *error.key), error.problem) from None


def plain_value(text: str) -> Any:
    """Read an unquoted value as null, true, false, a decimal number, or else as text.

    `2024-01-05`, `2024_01` and `0x1f` stay text, since they may well name folders.
    """
    tag = _YAML_1_2.resolver.resolve(ScalarNode, text, (True, False))
    if str(tag) in _SCALAR_TAGS and set(text).isdisjoint("_box"):
        with suppress(ValueError):  # Python reads no integer of thousands of digits.
            return _YAML_1_2.constructor.construct_non_recursive_object(ScalarNode(tag, text))
    return text


def _with_spaces_after_keys(text: str) -> str:
    """Rewrite `{log:[1, 2]}`, as people type it, to the `{log: [1, 2]}` that YAML 1.2 demands."""
    yaml = YAML(typ="safe", pure=True)
    tokens = takewhile(lambda _: yaml.scanner.flow_level <= MOST_DEPTH, yaml.scan(text))
    unquoted = (token for token in tokens if isinstance(token, ScalarToken) and token.plain)
    ends = (token.end_mark.index for token in unquoted)
    cuts = [end for end in ends if text[end - 1 : end + 1] in (":[", ":{", ":,", ":}")]
    return " ".join(text[start:end] for start, end in pairwise([0, *cuts, len(text)]))


def _name_class(cls: type, classes: dict[str, type]) -> str:
    """Return a built-in class's name, or enter a user's class in `classes` under a free name."""
    for registry in _REGISTRIES:
        if built_in := registry.built_in_name(cls):
            return built_in
    taken = {name for registry in _REGISTRIES for name in registry.entries}
    name = cls.__name__
    while name in taken or classes.setdefault(name, cls) is not cls:
        name += "'"
    return name


def _describe_syntax_error(error: MarkedYAMLError, text: str) -> str:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    message = f"line {line}: not valid YAML: {error.problem}."
    before, found, _ = text.partition("\N{NO-BREAK SPACE}")
    if found:
        line = before.count("\n") + 1
        message += f" Line {line} has a no-break space. Type a plain one in its place."
    return message


class _Reader:
    """Turns parsed nodes into values, noting each key's line and how far aliases expand.

    Every key is text, so that a method may be called `1e-3` or `null`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[Place, int] = {}
        self.values = 0
        self.characters = 0

    def value(self, node: Node, place: Place) -> Any:
        self.values += 1
        if self.values > MOST_VALUES:  # Nested aliases multiply.
            raise InputError(f"{self.path} holds more than {MOST_VALUES:,} values. Split it.")
        tag = str(node.tag)
        if not tag.startswith(_TAG) or "python/" in tag:
            raise self._error(node, f"tags are not allowed. Leave out {tag}")
        if isinstance(node, MappingNode):
            return self._mapping(node, place)
        if isinstance(node, SequenceNode):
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

    def _mapping(self, node: MappingNode, place: Place) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        direct: dict[str, Any] = {}
        for key, child in node.value:
            if key.tag == f"{_TAG}merge":
                for part in child.value if isinstance(child, SequenceNode) else [child]:
                    if not isinstance(part, MappingNode):
                        raise self._error(key, "<< takes a mapping or a list of them")
                    merged = self.value(part, place) | merged
            elif not isinstance(key, ScalarNode):
                raise self._error(key, "a key has to be plain text")
            elif self._counted(key.value) in direct:
                raise self._error(key, f"the key {key.value!r} is repeated. Keep one")
            else:
                self.lines[*place, key.value] = key.start_mark.line + 1
                direct[key.value] = self.value(child, (*place, key.value))
        return merged | direct

    def _error(self, node: Node, problem: str) -> InputError:
        return InputError(f"{self.path}, line {node.start_mark.line + 1}: {problem}.")
