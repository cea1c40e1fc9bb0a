"""Every setting of the final runs, where those common to all methods are listed once."""

from collections.abc import Iterator, Mapping
from typing import Any

from ordbench.reports.results import Recipe, Task
from ordbench.settings import describe_component, describe_setting

Parts = Mapping[str, Mapping[str, Any]]


def settings_in_full(task: Task) -> list[str]:
    """List the settings that each method's first final run had."""
    methods = {
        method.name: _parts(recipe)
        for method in task.methods
        if method.headline and (recipe := method.headline[0].recipe)
    }
    common = {
        part: {
            key: value
            for key, value in options.items()
            if all(parts[part].get(key) == value for parts in methods.values())
        }
        for part, options in next(iter(methods.values()), {}).items()
    }
    lines = list(_lines("All methods", common))
    for name, parts in methods.items():
        rest = {
            part: {key: value for key, value in options.items() if key not in common[part]}
            for part, options in parts.items()
        }
        lines += _lines(name, rest)
    return lines


def _parts(recipe: Recipe) -> Parts:
    names = {"head": recipe.head, "backbone": recipe.backbone}
    return {
        part: {
            key: describe_component(value) if isinstance(value, dict) else value
            for key, value in ({"name": names.get(part)} | {**options}).items()
            if value not in (None, {}) and key != "description"
        }
        for part, options in recipe.options.items()
    }


def _lines(who: str, parts: Parts) -> Iterator[str]:
    return (f"{who}, {part}: {describe_setting(keys)}" for part, keys in parts.items() if keys)
