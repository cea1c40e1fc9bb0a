"""Named components that are imported only when used, so that listing them is instant."""

import pkgutil
from dataclasses import dataclass
from typing import Generic, TypeVar

from ordbench.errors import SettingError, unknown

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

    def load(self, name: object) -> T:
        if not isinstance(name, str) or name not in self.entries:
            raise SettingError(("name",), unknown(self.kind, name, self.entries))
        return pkgutil.resolve_name(self.entries[name].target)

    def descriptions(self) -> dict[str, str]:
        return {name: entry.description for name, entry in self.entries.items()}
