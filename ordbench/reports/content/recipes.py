"""Every setting that acted on the final runs, where those common to all methods are listed once."""

from collections.abc import Iterator, Mapping
from typing import Any

from ordbench.reports.results import Recipe, Task
from ordbench.settings import describe_component, describe_setting

Parts = Mapping[str, Mapping[str, Any]]
_ONLY_WITH = {
    "momentum": ("optimizer", {"sgd"}),
    "lr_decay": ("schedule", {"exponential"}),
    "soft_labels": ("loss", {"nll"}),
    "soft_weight": ("soft_labels", {"exponential", "binomial", "beta", "triangular", "geometric"}),
    "soft_temperature": ("soft_labels", {"exponential"}),
    "soft_share": ("soft_labels", {"triangular"}),
    "soft_alpha": ("soft_labels", {"geometric"}),
    "expectation": ("likelihood", {"logistic"}),
    "pieces": ("expectation", {"piecewise_linear", "piecewise_quadratic"}),
    "bandwidth": ("partners", {"near"}),
    "first_count": ("distribution", {"poisson"}),
}
"""The options that act only beside another one. Their classes know it too, but need torch."""
_SWITCHED_OFF: dict[str, Any] = {
    **dict.fromkeys(["hflip", "vflip", "tta", "frozen", "class_weights", "batch_norm"], False),
    **dict.fromkeys(["weight_decay", "warmup_epochs", "shift"], 0),
    **dict.fromkeys(["zoom", "brightness", "contrast", "saturation"], (1, 1)),
    **dict.fromkeys(["rotate", "hue"], (0, 0)),
    **{"layer_decay": 1, "soft_labels": "none", "options": {}},
}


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
            if all(parts.get(part, {}).get(key) == value for parts in methods.values())
        }
        for part, options in next(iter(methods.values()), {}).items()
    }
    lines = list(_lines("All methods", common))
    for name, parts in methods.items():
        rest = {
            part: {key: value for key, value in options.items() if key not in common.get(part, {})}
            for part, options in parts.items()
        }
        lines += _lines(name, rest)
    return lines


def _parts(recipe: Recipe) -> Parts:
    """Gather the settings that had an effect, by their section of a sweep file."""
    names = {"head": recipe.head, "backbone": recipe.backbone}
    resolved = {"train": {"sampling": " then ".join(dict.fromkeys(recipe.sampling))}}
    if recipe.rule == recipe.shared_rule:
        resolved["head"] = {"decoder": recipe.rule}
    parts = {}
    for part, written in recipe.options.items():
        options = {"name": names.get(part), **written, **resolved.get(part, {})}
        parts[part] = {
            key: describe_component(value) if isinstance(value, dict) else value
            for key, value in options.items()
            if _has_effect(key, value, options)
        }
    return parts


def _has_effect(key: str, value: Any, options: Mapping[str, Any]) -> bool:
    value = tuple(value) if isinstance(value, list) else value
    if value is None or value == _SWITCHED_OFF.get(key):
        return False
    other, needed = _ONLY_WITH.get(key, ("", set()))
    return other not in options or str(options[other]) in needed


def _lines(who: str, parts: Parts) -> Iterator[str]:
    return (f"{who}, {part}: {describe_setting(keys)}" for part, keys in parts.items() if keys)
