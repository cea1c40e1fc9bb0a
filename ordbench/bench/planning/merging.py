"""Merges a sweep's layers and expands their grids, remembering where each value was written."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ordbench.bench.planning.ranges import SECTIONS, Range, read_range
from ordbench.bench.planning.sweep import Layer, Sweep
from ordbench.bench.planning.yaml_file import Place
from ordbench.data.loading.augment import as_mapping
from ordbench.errors import InputError, SettingError, unknown

MOST_SETTINGS = 10_000


@dataclass(frozen=True)
class Merged:
    """One combination of a task's and a method's grids."""

    task: str
    method: str
    sections: dict[str, dict[str, Any]]
    """A key such as `loss.alpha` stands beside `loss`, until `nested` puts it inside."""
    places: dict[Place, Place]
    """For each (section, key), where in the file its value stands."""
    varied: dict[str, Any]
    """The varied values by `section.key`. A searched key has its Range until `at` sets a value."""
    searched: frozenset[str] = frozenset()
    """The keys that `at` has set."""

    @property
    def space(self) -> dict[str, Range]:
        return {key: value for key, value in self.varied.items() if isinstance(value, Range)}

    def at(self, values: Mapping[str, Any]) -> Self:
        """Return the settings at one point of the search space."""
        sections = {name: dict(section) for name, section in self.sections.items()}
        for key, value in values.items():
            section, _, option = key.partition(".")
            sections[section][option] = value
        varied = self.varied | dict(values)
        searched = self.searched | set(values)
        return replace(self, sections=sections, varied=varied, searched=searched)


@dataclass(frozen=True)
class _Assignment:
    """What one layer gives to a section or a key: a single value, or those of a grid."""

    target: Place
    """A section, or a section and a key."""
    values: list[Any]
    place: Place
    varied: bool


@dataclass(frozen=True)
class _Value:
    """The value that a key has so far, and where it comes from."""

    written: Any
    place: Place
    varied: bool


def combinations(sweep: Sweep, task: str, method: str) -> Iterator[Merged]:
    """Yield the merged settings for every combination of a task's and a method's grids.

    A method's value overrides a task's, which overrides the top level's. Within a layer, a grid or
    space overrides plain values. A grid that is overridden yields the same settings several times.
    """
    assignments = list(_assignments(sweep, task, method))
    if (size := math.prod(len(a.values) for a in assignments)) > MOST_SETTINGS:
        problem = f"its grids make {size:,} settings; at most {MOST_SETTINGS:,} are allowed"
        raise sweep.document.error(("methods", method), problem)
    for chosen in itertools.product(*(a.values for a in assignments)):
        yield _merge(task, method, zip(assignments, chosen, strict=True))


def _assignments(sweep: Sweep, task: str, method: str) -> Iterator[_Assignment]:
    layers = {
        (): sweep.top,
        ("tasks", task): sweep.tasks[task],
        ("methods", method): sweep.methods[method],
    }
    for place, layer in layers.items():
        for section in SECTIONS:
            yield _Assignment(
                (section,), [getattr(layer, section)], (*place, section), varied=False
            )
        # A head's or backbone's name is set before its options, as a new name drops older options.
        for key in sorted(layer.grid, key=lambda key: (key.count("."), not key.endswith(".name"))):
            where = (*place, "grid", key)
            with sweep.document.errors_at(where):
                _check_grid(key, layer.grid[key])
            yield _Assignment(tuple(key.split(".", 1)), layer.grid[key], where, varied=True)
        for key, written in layer.space.items():
            where = (*place, "space", key)
            try:
                _check_searchable(sweep, layer, key)
                span = read_range(key, written)
            except InputError as error:
                raise sweep.document.error(where, str(error)) from None
            yield _Assignment(tuple(key.split(".", 1)), [span], where, varied=True)


def _check_grid(key: str, values: Any) -> None:
    section, _, option = key.partition(".")
    rule = "a grid's key is a section and one of its keys, such as train.lr"
    if section not in SECTIONS:
        raise SettingError((), f"{unknown('section', section, SECTIONS)}; {rule}")
    if not all(key.split(".")):
        raise SettingError((), rule)
    if not isinstance(values, list) or not values:
        raise SettingError((), f"expected a list of values, not {values!r}")
    if not option and not all(isinstance(value, dict) for value in values):
        raise SettingError((), "a whole section's values have to be mappings")


def _check_searchable(sweep: Sweep, layer: Layer, key: str) -> None:
    if sweep.top.search is None:
        raise InputError("a space needs a budget. Add `search: {trials: 24}` at the top level")
    if key in layer.grid:
        raise InputError("is also in the grid beside it. Keep one")


def _merge(task: str, method: str, chosen: Iterable[tuple[_Assignment, Any]]) -> Merged:
    sections: dict[str, dict[str, _Value]] = {name: {} for name in SECTIONS}
    for assignment, value in chosen:
        name, *key = assignment.target
        section = sections[name]
        new = {key[0]: value} if key else value
        if "name" in new and "name" in section and new["name"] != section["name"].written:
            section.clear()
        for option, written in new.items():
            _drop_overridden(section, option, written)
        for option, written in new.items():
            place = assignment.place if key else (*assignment.place, option)
            section[option] = _Value(written, place, assignment.varied)

    merged = Merged(task, method, sections={name: {} for name in SECTIONS}, places={}, varied={})
    for name, section in sections.items():
        for option, value in section.items():
            merged.sections[name][option] = value.written
            merged.places[name, option] = value.place
            if value.varied:
                merged.varied[f"{name}.{option}"] = value.written
    return merged


def _drop_overridden(section: dict[str, _Value], option: str, new: Any) -> None:
    """Drop the earlier keys inside an option that its `new` value sets, or all if it is renamed."""

    def name_of(value: Any) -> Any:
        return value.get("name") if isinstance(value, dict) else value

    is_renamed = option in section and name_of(section[option].written) != name_of(new)
    for key in [key for key in section if key.startswith(f"{option}.")]:
        if is_renamed or _holds(new, key.removeprefix(f"{option}.")):
            del section[key]


def has_value(section: Mapping[str, Any], key: str) -> bool:
    """Say whether a merged section gives a value to a key such as `lr` or `loss.alpha`."""
    return key in section or _holds(section, key)


def _holds(values: Any, key: str) -> bool:
    first, _, rest = key.partition(".")
    return (
        isinstance(values, Mapping)
        and first in values
        and (not rest or _holds(values[first], rest))
    )


def nested(section: Mapping[str, Any]) -> dict[str, Any]:
    """Move each key such as `loss.alpha` into its option. A name there becomes a mapping."""
    values = {key: value for key, value in section.items() if "." not in key}
    for key in sorted(section.keys() - values.keys()):
        option, _, inner = key.partition(".")
        outer = values.get(option, {})
        try:
            outer = as_mapping(outer) if option == "augment" else outer
        except SettingError as error:
            raise SettingError((option,), error.problem) from None
        outer = outer if isinstance(outer, dict) else {"name": outer}
        values[option] = nested(outer | {inner: section[key]})
    return values
