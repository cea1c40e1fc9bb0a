"""Finds the plan that a command is about. A name means its last run, a file what it says now."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ordbench.bench.planning.sweep import Sweep, is_a_name
from ordbench.bench.store import Plan, Store
from ordbench.bench.store.selection import ResultCache, trials_left
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, StepError, count
from ordbench.files import file_digest, user_path
from ordbench.plugins import Plugin
from ordbench.remote import locate


def find_plan(
    source: str | Path | Mapping[str, Any],
    store: Store,
    warn: Callable[[str], None],
    needs_results: bool = True,
) -> Plan:
    """Return a sweep's plan. With `needs_results`, refuse a file that has not been run as it is."""
    if is_a_name(source, store):
        return store.plan(str(source))
    sweep = Sweep.read(source)
    name = sweep.top.name
    if name not in store.sweeps() and not needs_results:
        return _plan_anew(sweep, store)
    stored = store.plan(name)
    change = _known_change(sweep, stored)
    looks_unchanged = not change and _is_comparable(sweep, stored)
    if looks_unchanged and not (_plugins(stored) or (stored.origin and stored.origin.weights)):
        return stored  # Planning takes seconds, and could find nothing more.
    try:
        plan = _plan_anew(sweep, store)
    except (InputError, ImportError) as error:
        if looks_unchanged:  # A report needs neither the images nor torch.
            return stored
        doubt = f"So {sweep.document.path} cannot be compared with the last run of {name!r}."
        finding = _say_it_differs(sweep, change) if change else doubt
        raise InputError(f"{error}\n{finding} {_suggest_the_name(name)}") from None
    if _what_it_trains(plan) != _what_it_trains(stored):
        differs = _say_it_differs(sweep, change)
        if needs_results and (left := trials_left(plan, store).to_do):
            raise InputError(
                f"{differs} The store lacks {count(left, 'trial')} of it, so run it first. "
                f"{_suggest_the_name(name)}"
            )
        warn(f"Warning: {differs} This is about the file as it is now.")
    return plan


def _known_change(sweep: Sweep, stored: Plan) -> str:
    """Name an input that has changed since the last run, as far as that shows without torch."""
    origin = stored.origin
    if origin and origin.content != sweep.origin.content:
        return "it has been edited"
    for plugin in _plugins(stored):
        try:
            plugin.sources()
        except InputError:
            if Path(plugin.root, plugin.file).exists():
                return f"{plugin.file} or a file that it imports has been edited"
    if origin is None:
        return ""
    folder = sweep.document.path.parent
    for path, digest in origin.weights.items():
        if (file := folder / user_path(path)).is_file() and file_digest(file) != digest:
            return f"{path} holds other weights"
    for path, digest in origin.data.items():
        with suppress(InputError, StepError):
            if Dataset.open(locate(path, folder)).manifest.digest != digest:
                return f"{path} holds other data"
    return ""


def _is_comparable(sweep: Sweep, stored: Plan) -> bool:
    """Say whether the file has the defaults and the plug-ins that `_known_change` presumes."""
    if stored.origin is None or sweep.document.classes:
        return False
    has_same_plugins = stored.origin.folder == sweep.origin.folder or not _plugins(stored)
    return has_same_plugins and stored.origin.code == sweep.origin.code


def _plugins(plan: Plan) -> set[Plugin]:
    used = {plugin for placed in plan.placed() for plugin in placed.trial.plugins.values()}
    return used | {record.plugin for record in plan.user_metrics.values() if record.plugin}


def names_all_plugins(source: str | Path | Mapping[str, Any], plan: Plan, store: Store) -> bool:
    """Say whether the user gave a sweep that names all of a plan's plug-ins, as they are now.

    Giving such a file is asking to run them, while a name opens whatever the store holds.
    """
    used = {plugin.digest for plugin in _plugins(plan)}
    if not used or is_a_name(source, store):
        return False
    with suppress(InputError, ImportError):
        from ordbench.bench.planning.planner import Planner

        return used <= {p.digest for p in Planner.read(source).resolved.plugins.values()}
    return False


def replacement_warnings(plan: Plan, store: Store) -> Iterator[str]:
    """Warn before a sweep takes the place of another folder's sweep of the same name."""
    with suppress(InputError):
        old = store.plan(plan.name)
        is_elsewhere = old.origin and plan.origin and old.origin.folder != plan.origin.folder
        if is_elsewhere and _what_it_trains(old) != _what_it_trains(plan):
            yield (
                f"Warning: the store has a sweep {plan.name!r} from another folder. Its trials are "
                "kept, but its report is replaced. To keep both, give each file its own `name`."
            )


def _plan_anew(sweep: Sweep, store: Store) -> Plan:
    from ordbench.bench.planning.planner import Planner  # It imports torch.

    planner = Planner(sweep, store)
    planner.advance(ResultCache(store))
    return planner.plan


def _what_it_trains(plan: Plan) -> list[object]:
    """Describe what a plan trains, however far its searches have got."""
    described: list[object] = [plan.seeds]
    for entry in plan.entries:
        candidates = entry.candidates[:1] if entry.search else entry.candidates
        ids = [trial.id for candidate in candidates for trial in candidate.trials]
        described.append((entry.task, entry.method, entry.search, ids))
    return described


def _say_it_differs(sweep: Sweep, change: str) -> str:
    differs = f"{sweep.document.path} differs from the sweep {sweep.top.name!r} as it was last run"
    return f"{differs}, since {change}." if change else f"{differs}."


def _suggest_the_name(name: str) -> str:
    return f"For the last run, give the name {name!r} in place of the file."
