"""The settings that one method's search may propose. Its corners are checked before training."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from ordbench.bench.model import TrialSettings
from ordbench.bench.planning.merging import Merged, has_value
from ordbench.bench.planning.ranges import Range, read_range
from ordbench.bench.planning.setting import Setting
from ordbench.bench.planning.sweep import Sweep
from ordbench.errors import InputError
from ordbench.heads import Head
from ordbench.settings import Space

MOST_CORNERS = 64
ON_FROZEN_FEATURES: Space = {
    "train.lr": {"log": [1e-3, 2e-2]},
    "train.weight_decay": {"log": [3e-3, 1]},
    "train.ema_decay": {"choice": [0.98]},
}
"""What takes the place of `Head.search_space` on a frozen backbone's standardised features.

Only weight decay keeps a linear head from overfitting there, so it needs far more than a network.
Without the moving average, the noisiest rate often wins by one lucky epoch on validation."""
WITH_A_NECK: Space = {
    "train.lr": {"log": [1e-3, 1e-2]},
    "train.weight_decay": {"log": [1e-4, 5e-2]},
    "train.ema_decay": {"choice": [0.98]},
}
"""The same for a neck, whose layers a linear head's weight decay would shrink to nothing."""
Check = Callable[[Merged], Setting]


@dataclass(frozen=True)
class SearchSpace:
    branches: Sequence[Merged]
    """One branch per combination of the grids. A search chooses among them too."""
    corners: Sequence[Setting]
    check: Check

    @classmethod
    def explore(cls, sweep: Sweep, combinations: Sequence[Merged], check: Check) -> Self:
        """Add the default ranges, and check the settings at the ends of all ranges."""
        assert sweep.top.search is not None
        branches: dict[str, Merged] = {}
        corners: dict[str, Setting] = {}
        for merged in combinations:
            if sweep.top.search.defaults:
                merged = _with_defaults(merged, check)
            settings = [check(merged.at(values)) for values in _corners(merged.space)]
            branches.setdefault(repr([setting.key for setting in settings]), merged)
            corners |= {s.key: s for s in settings if s.key not in corners}
            for key in merged.space:
                if len(combinations) == 1 and not _has_effect(key, settings):
                    place = merged.places[tuple(key.split(".", 1))]
                    raise sweep.document.error(place, "has no effect beside the other settings")
        return cls(list(branches.values()), list(corners.values()), check)

    @property
    def is_a_point(self) -> bool:
        return len(self.corners) == 1

    def setting(self, branch: int, values: Mapping[str, Any]) -> Setting:
        return self.check(self.branches[branch].at(values))

    def written(self) -> dict[str, Any]:
        """Write the space as a sweep file would, with the grids' values as choices."""
        choices: dict[str, list[Any]] = {}
        for branch in self.branches:
            for key, value in branch.varied.items():
                if value not in choices.setdefault(key, []):
                    choices[key].append(value)

        written = {}
        for key, values in choices.items():
            options = [value.written() if isinstance(value, Range) else value for value in values]
            is_one_range = len(values) == 1 and isinstance(values[0], Range)
            written[key] = options[0] if is_one_range else {"choice": options}
        return written


def _with_defaults(merged: Merged, check: Check) -> Merged:
    """Add the components' ranges that have an effect, for keys without a value."""
    corners = [merged.at(values) for values in _corners(merged.space)]
    added = {}
    for name, key, written in _default_ranges(check(corners[0]).settings):
        try:
            span = read_range(key, written)
        except InputError as error:
            raise InputError(f"{name}.search_space: {key}: {error}.") from None
        section, _, option = key.partition(".")
        if not has_value(merged.sections[section], option):
            with suppress(InputError):
                tried = [check(c.at({key: value})) for c in corners for value in span.values]
                if _has_effect(key, tried):
                    added[key] = span
    # A range with one choice sets its key, but varies nothing.
    fixed = {key: span.values[0] for key, span in added.items() if len(span.values) == 1}
    ranges = {key: span for key, span in added.items() if key not in fixed}
    return replace(merged.at(fixed), varied=merged.varied).at(ranges)


def _default_ranges(settings: TrialSettings) -> Iterator[tuple[str, str, Any]]:
    """Yield each component's ranges, each after its owner's name and its key."""
    head = settings.head
    space = head.kind.search_space
    if settings.standardised and space:
        defaults = WITH_A_NECK if settings.backbone.config.neck_widths else ON_FROZEN_FEATURES
        inherited = {key for key in space if space[key] == Head.search_space.get(key)}
        space = space | {
            key: written
            for key, written in defaults.items()
            if key in inherited or key not in {*space, *Head.search_space}
        }
    yield from ((head.name, key, written) for key, written in space.items())
    for part in (head.config.loss_component, settings.feature_method):
        if part:
            yield from ((part.name, key, span) for key, span in part.kind.search_space.items())


def _has_effect(key: str, settings: Sequence[Setting]) -> bool:
    return any(key in setting.varied for setting in settings)


def _corners(space: Mapping[str, Range]) -> Iterator[dict[str, Any]]:
    """Yield every combination of ends and choices. Of too many, yield a sample with each value."""
    axes = [span.values for span in space.values()]
    points: list[Sequence[Any]]
    if math.prod(map(len, axes)) <= MOST_CORNERS:
        points = list(itertools.product(*axes))
    else:
        draw = random.Random(0).choice
        points = [[axis[i % len(axis)] for axis in axes] for i in range(max(map(len, axes)))]
        points += [[draw(axis) for axis in axes] for _ in range(MOST_CORNERS)]
    return (dict(zip(space, point, strict=True)) for point in points)
