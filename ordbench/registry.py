"""Looks components up by name. Each is imported only when used, so listing them is instant."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Generic, TypeVar

from ordbench.errors import InputError, SettingError, shown, unknown
from ordbench.plugins import Plugin
from ordbench.settings import Settings

T = TypeVar("T")
S = TypeVar("S", bound=Settings)
Located = tuple[str, Any, Plugin | None]
"""A component's name in trials and reports, its class, and its plug-in if it is one."""


@dataclass(frozen=True)
class Component(Generic[T, S]):
    """A head, loss or other component that is ready to be built: its class and its options."""

    name: str
    kind: type[T]
    config: S
    plugin: Plugin | None

    def written(self, exclude_defaults: bool = False) -> dict[str, Any]:
        """Write its name and options as a sweep file would."""
        options = self.config.changed() if exclude_defaults else self.config.model_dump(mode="json")
        return {"name": self.name, **options}


def name_and_options(written: object) -> tuple[object, dict[str, Any]]:
    """Split a component that is written as a name alone, or as a mapping with `name`."""
    if isinstance(written, str | type):
        return written, {}
    if not isinstance(written, Mapping):
        problem = f"expected a name, or a mapping with a name and options, not {shown(written)}"
        raise SettingError((), problem)
    if "name" not in written:
        raise SettingError(("name",), "is missing")
    return written["name"], {key: value for key, value in written.items() if key != "name"}


def names_code(name: object) -> bool:
    """Say whether a name points at a user's file or module."""
    return isinstance(name, str) and (":" in name or name.endswith(".py"))


@dataclass(frozen=True)
class Entry:
    """What is known of a built-in component without importing it."""

    target: str
    """Where the component is, as `module:name`."""
    description: str
    source: str = ""
    """The key in references.bib of the work that reports cite for it."""


def in_package(package: str, entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Put the name of a package before each entry's module."""
    return {
        name: replace(entry, target=f"{package}.{entry.target}") for name, entry in entries.items()
    }


@dataclass(frozen=True)
class Registry(Generic[T]):
    """The components of one kind, such as heads, by their names."""

    kind: str
    entries: dict[str, Entry]
    """The built-in components."""

    def load(self, name: object) -> T:
        if not isinstance(name, str) or name not in self.entries:
            raise SettingError(("name",), unknown(self.kind, name, self.descriptions()))
        return pkgutil.resolve_name(self.entries[name].target)

    def descriptions(self) -> dict[str, str]:
        return {name: entry.description for name, entry in self.entries.items()}


@dataclass(frozen=True)
class PluginRegistry(Registry[type[T]]):
    """A registry that also takes `file.py:Class`, `module:Class`, a class or an entry point."""

    base: str
    """The class that every component extends, as `module:name`."""
    required: tuple[str, ...] = ()
    """The methods that a component has to define, besides the abstract ones."""

    @property
    def plural(self) -> str:
        """Its name in entry points and in `ordbench list`."""
        return self.kind.replace(" ", "_") + ("es" if self.kind.endswith("s") else "s")

    def component(
        self, written: object, locate: Callable[[object], Located] | None = None
    ) -> Component[T, Any]:
        """Load a class, and parse its options. By default paths start at the working folder."""
        if isinstance(written, Component):
            return written
        name, options = name_and_options(written)
        try:
            name, kind, plugin = (locate or self._locate)(name)
        except SettingError as error:
            raise SettingError(("name",) if options else (), error.problem) from None
        return Component(name, kind, kind.Config.parse(options), plugin)

    def stored(self, written: object, plugin: Plugin | None) -> Component[T, Any]:
        """Load a stored trial's component. Only its recorded `plugin` may bring code along."""
        name, options = name_and_options(written)
        kind: Any = self.stored_class(name, plugin)
        return Component(str(name), kind, kind.Config.parse(options), plugin)

    def stored_class(self, name: object, plugin: Plugin | None) -> type[T]:
        if plugin is None:
            self.refuse_unrecorded_code(name)
        return self.load(plugin or name)

    def refuse_unrecorded_code(self, name: object) -> None:
        if names_code(name):
            raise InputError(f"a stored trial names the {self.kind} {name!r} without its source.")

    def _locate(self, name: object) -> Located:
        if isinstance(name, type):
            return self.built_in_name(name) or name.__name__, self.load(name), None
        plugin = self.find(name, Path.cwd())
        return plugin.name if plugin else str(name), self.load(plugin or name), plugin

    def find(self, name: object, folder: Path) -> Plugin | None:
        """Find the plug-in that a name or class means, or None. Paths start at `folder`."""
        try:
            if isinstance(name, type) and not self.built_in_name(name):
                return Plugin.of_class(self._checked(name, name.__name__))
            if not isinstance(name, str) or name in self.entries:
                return None
            if names_code(name):
                return Plugin.find(name, folder)
            if point := self._entry_points().get(name):
                return Plugin.find(f"{point.module}:{point.attr or ''}", folder=None)
        except InputError as error:
            raise SettingError(("name",), str(error)) from None
        return None

    def built_in_name(self, cls: type) -> str | None:
        target = f"{cls.__module__}:{cls.__qualname__}"
        return next((name for name, entry in self.entries.items() if entry.target == target), None)

    def load(self, name: object) -> type[T]:
        """Return the class that `name` means. `name` may also be a `Plugin` or a class."""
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

    def _entry_points(self) -> dict[str, EntryPoint]:
        """List the installed plug-ins, except any that has the name of a built-in."""
        points = entry_points(group=f"ordbench.{self.plural}")
        return {p.name: p for p in sorted(points, key=str) if p.name not in self.entries}

    def _checked(self, cls: object, name: str) -> type[T]:
        """Return a user's class, or say why it cannot serve as this kind of component."""
        base = pkgutil.resolve_name(self.base)
        if not (isinstance(cls, type) and issubclass(cls, base)):
            raise InputError(f"{name} has to be a subclass of {self.base.replace(':', '.')}")
        lacking = [m for m in self.required if inspect.unwrap(getattr(cls, m)) is getattr(base, m)]
        if missing := sorted([*getattr(cls, "__abstractmethods__", ()), *lacking]):
            raise InputError(f"{name} has to define {' and '.join(missing)}")
        if not issubclass(cls.Config, base.Config):  # type: ignore[attr-defined]
            raise InputError(f"{name}.Config has to be a subclass of {base.__name__}.Config")
        arguments = list(inspect.signature(base).parameters)
        try:
            inspect.signature(cls).bind(*arguments)
        except TypeError:
            raise InputError(f"{name}.__init__ has to take ({', '.join(arguments)})") from None
        return cls
