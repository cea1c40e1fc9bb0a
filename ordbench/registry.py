"""Named components that are imported only when used, so that listing them is instant."""

import inspect
import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

from ordbench.errors import InputError, SettingError, unknown

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from ordbench.plugins import Plugin

T = TypeVar("T")


@dataclass(frozen=True)
class Entry:
    target: str
    """Where the component is, as `module:name`."""
    description: str


@dataclass(frozen=True)
class Registry(Generic[T]):
    kind: str
    entries: dict[str, Entry]
    """The built-in ones."""

    def load(self, name: object) -> T:
        if not isinstance(name, str) or name not in self.entries:
            raise SettingError(("name",), unknown(self.kind, name, self.descriptions()))
        return pkgutil.resolve_name(self.entries[name].target)

    def descriptions(self) -> dict[str, str]:
        return {name: entry.description for name, entry in self.entries.items()}


@dataclass(frozen=True)
class PluginRegistry(Registry[type[T]]):
    """Also takes users' classes, as `file.py:Class`, `module:Class` or an entry point's name."""

    base: str
    """The class that all extend, as `module:name`."""

    def find(self, name: object, folder: Path) -> "Plugin | None":
        """The plug-in that `name` means, seen from `folder`; None for any other name."""
        from ordbench.plugins import Plugin

        if not isinstance(name, str) or name in self.entries:
            return None
        try:
            if ":" in name or name.endswith(".py"):
                return Plugin.find(name, folder)
            if point := self._entry_points().get(name):
                return Plugin.find(f"{point.module}:{point.attr or ''}", folder=None)
        except InputError as error:
            raise SettingError(("name",), str(error)) from None
        return None

    def load(self, name: object) -> type[T]:
        """`name` may also be a `Plugin`, or the class itself."""
        from ordbench.plugins import Plugin

        if isinstance(name, type):
            return self._checked(name, name.__name__)
        plugin = name if isinstance(name, Plugin) else self.find(name, Path.cwd())
        if plugin is None:
            return super().load(name)
        try:
            return self._checked(plugin.load(), plugin.name)
        except InputError as error:
            raise SettingError(("name",), str(error)) from None

    def descriptions(self) -> dict[str, str]:
        installed = {name: f"Plug-in {point.value}" for name, point in self._entry_points().items()}
        return super().descriptions() | installed

    def _entry_points(self) -> dict[str, "EntryPoint"]:
        """A built-in's name always means the built-in."""
        from importlib.metadata import entry_points

        points = entry_points(group=f"ordbench.{self.kind}s")
        return {p.name: p for p in sorted(points, key=str) if p.name not in self.entries}

    def _checked(self, found: object, name: str) -> type[T]:
        base = pkgutil.resolve_name(self.base)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise InputError(f"{name} has to be a subclass of {self.base.replace(':', '.')}")
        if inspect.isabstract(found):
            missing = sorted(getattr(found, "__abstractmethods__", ()))
            raise InputError(f"{name} has to define {' and '.join(missing)}")
        if not issubclass(found.Config, base.Config):  # type: ignore[attr-defined]
            raise InputError(f"{name}.Config has to be a subclass of {base.__name__}.Config")
        arguments = list(inspect.signature(base).parameters)
        try:
            inspect.signature(found).bind(*arguments)
        except TypeError:
            raise InputError(f"{name}.__init__ has to take ({', '.join(arguments)})") from None
        return found
