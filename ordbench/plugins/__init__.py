"""Users' own classes: finding one, naming it by its source, and importing it on any node."""

from ordbench.plugins.plugin import Plugin
from ordbench.plugins.sources import Sources

__all__ = ["Plugin", "Sources"]
