"""Finds what differs between a task's methods besides their heads. It needs no results."""

from collections.abc import Iterable, Mapping
from typing import Any

from ordbench.errors import count
from ordbench.reports.results import Method, Recipe, Run, Task, by_key
from ordbench.reports.wording import augmentation, count_range, searched_range
from ordbench.settings import describe_component, describe_value

DECODER, TUNED = "head.decoder", "tuned"
BUDGET, TUNED_OPTIONS = "tuning budget", "tuned options of the head"
FEATURE_METHOD = "feature method"
STAGES, STAGE_EPOCHS = "stages of training", "epochs by stage"
IMAGES_SEEN, STEPS = "images seen", "optimiser steps"
Differences = dict[str, dict[str, list[str]]]
"""For each setting that differs, the methods that have each of its values."""


def differences(task: Task, rules: Mapping[str, str] = {}) -> Differences:
    """Find what differs. `rules` are the methods' decoders, where their outputs have shown them."""
    settings = {m.name: found for m in task.contenders if (found := settings_of(m))}
    for name in settings.keys() & rules.keys():
        if rules[name] and not settings[name][DECODER].startswith(TUNED):
            settings[name][DECODER] = rules[name]
    # An option of only one backbone would just repeat that the backbones differ.
    first = next(iter(settings.values()), {})
    keys = (key for key in first if all(key in found for found in settings.values()))
    values = {
        key: dict(by_key((found[key], name) for name, found in settings.items()))
        for key in keys
        if key == DECODER or not key.startswith(("head.", "feature_method."))
    }
    differing = {key: methods for key, methods in values.items() if len(methods) > 1}
    budget = budgets(task)
    is_unequal = any(len(methods) > 1 for methods in budget.values())
    return differing | budget if is_unequal else differing


def budgets(task: Task) -> Differences:
    """Give the methods' images seen and optimiser steps per run, even where those are equal."""
    images, steps = [], []
    for method in task.contenders:
        recipes = [run.recipe for run in method.headline or method.runs if run.recipe]
        if not (planned := [recipe.budget for recipe in recipes if recipe.budget]):
            return {}
        may_stop = any(recipe.options["train"]["patience"] for recipe in recipes)
        is_drawn = any(recipe.share < 1 for recipe in recipes)
        caveat = "at most " if may_stop else "about " if is_drawn else ""
        images.append((caveat + count_range(budget.images for budget in planned), method.name))
        steps.append((caveat + count_range(budget.steps for budget in planned), method.name))
    return {IMAGES_SEEN: dict(by_key(images)), STEPS: dict(by_key(steps))} if images else {}


def equal_to_softmax(task: Task) -> list[str]:
    """Name the methods that are CNNPOR on a frozen backbone without a neck."""

    def is_bare_cnnpor(recipe: Recipe | None) -> bool:
        if recipe is None or recipe.head != "cnnpor" or "head" in recipe.sources:
            return False
        backbone = recipe.options["backbone"]
        return bool(backbone.get("frozen")) and not backbone.get("neck")

    methods = (method for method in task.contenders if method.runs)
    return [m.name for m in methods if all(is_bare_cnnpor(run.recipe) for run in m.runs)]


def differ_only_in_decoder(a: Method, b: Method) -> bool:
    of_a, of_b = settings_of(a), settings_of(b)
    differing = {key for key in of_a.keys() | of_b.keys() if of_a.get(key) != of_b.get(key)}
    return differing == {DECODER}


def settings_of(method: Method) -> dict[str, str]:
    """Give each of a method's settings as text, by its key in a sweep file. Tuned ones say so."""
    one_per_setting = {repr((run.setting, run.dataset)): run for run in method.runs}
    values = by_key(pair for run in one_per_setting.values() for pair in _run_settings(run).items())
    if not values:
        return {}
    tuned = _tuned_ranges(method)
    settings = {key: " or ".join(dict.fromkeys(texts)) for key, texts in values.items()}
    settings |= {key: f"{TUNED} {span}" for key, span in tuned.items()}
    if any(key.startswith("head.loss.") for key in tuned):
        names = (run.recipe.loss for run in method.runs if run.recipe)
        settings["head.loss"] = f"{' or '.join(dict.fromkeys(names))} with tuned options"
    if any(key.startswith("feature_method.") for key in tuned):
        names = (run.recipe.feature_method or "none" for run in method.runs if run.recipe)
        settings[FEATURE_METHOD] = f"{' or '.join(dict.fromkeys(names))} with tuned options"
    if (recipe := method.runs[0].recipe) and recipe.rule == recipe.shared_rule:
        settings[DECODER] = recipe.rule
    of_head = [key.removeprefix("head.") for key in tuned if key.startswith("head.")]
    return settings | {BUDGET: _budget(method), TUNED_OPTIONS: ", ".join(of_head) or "none"}


def _run_settings(run: Run) -> dict[str, str]:
    if (recipe := run.recipe) is None:
        return {}

    def section(name: str) -> dict[str, str]:
        given = recipe.options[name].items()
        return {f"{name}.{k}": _as_text(v) for k, v in given if v != {}}

    height, width = _input_size(recipe)
    resolved = {
        DECODER: recipe.rule,
        "train.sampling": " then ".join(dict.fromkeys(recipe.sampling)),
        STAGES: str(len(recipe.sampling)),
        "data.augment": _with_source(
            augmentation(recipe.options["augment"]), recipe.sources.get("augmentation")
        ),
        "data.path": f"digest {run.dataset[:12]}",
        "image size": f"{height} × {width}",
        "data.share": f"{100 * recipe.share:.3g}%",
        "data.read": recipe.read,
        "data.views": str(recipe.views),
        "head.name": _with_source(recipe.head, recipe.sources.get("head")),
        FEATURE_METHOD: _with_source(
            describe_component(recipe.options.get("feature_method", "none")),
            recipe.sources.get("feature_method"),
        ),
        "backbone.neck": _as_text(recipe.options["backbone"].get("neck")),
        "backbone.name": _with_source(recipe.backbone, recipe.sources.get("backbone")),
    }
    if recipe.options["backbone"].get("frozen"):
        resolved["data.standardise_features"] = describe_value(recipe.standardised)
    if recipe.budget and any(n != recipe.options["train"]["epochs"] for n in recipe.budget.epochs):
        resolved[STAGE_EPOCHS] = " then ".join(map(str, recipe.budget.epochs))
    if recipe.loss:
        loss = describe_component(recipe.options["head"]["loss"])
        resolved["head.loss"] = _with_source(loss, recipe.sources.get("loss"))
    options = section("train") | section("backbone") | section("head")
    return resolved | {key: text for key, text in options.items() if key not in resolved}


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return "none" if value is None else describe_value(value)


def _with_source(name: str, digest: str | None) -> str:
    return f"{name} (source {digest[:8]})" if digest else name


def _input_size(recipe: Recipe) -> Iterable[int]:
    side = recipe.options["augment"].get("crop") or recipe.options["augment"].get("resize")
    return (side, side) if side else recipe.size


def _tuned_ranges(method: Method) -> dict[str, str]:
    """Describe the range of each setting that validation chooses."""
    if method.search:
        space = method.search.space
    else:
        space = {key: {"choice": values} for key, values in method.levels.items()}
    varying = {k: s for k, s in space.items() if "choice" not in s or len(s["choice"]) > 1}
    return {key: searched_range(span) for key, span in varying.items()}


def _budget(method: Method) -> str:
    if search := method.search:
        return f"a search of {count(search.trials, 'trial')}"
    return f"a grid of {method.settings} settings" if method.is_tuned else "none"
