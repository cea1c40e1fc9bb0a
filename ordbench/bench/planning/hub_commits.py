"""Pins each model on the Hub to a commit, without renaming the trials that a store already has.

Earlier releases counted such a model in a trial's id by its name alone. In a store with such
trials, the commit that is first seen is taken to be theirs and stays out of the ids. Each later
plan records that commit, so any other commit makes new trials.
"""

from collections.abc import Iterator
from contextlib import suppress

from ordbench.backbones.repositories import RepositoryConfig
from ordbench.bench.store import Plan, Store
from ordbench.errors import InputError


def implied_commit(config: RepositoryConfig, store: Store) -> str | None:
    """Return the commit that the store's trials without one stand for, if it has any."""
    has_unpinned_trials = False
    for plan in _plans(store):
        if plan.origin and config.model in plan.origin.implied_commits:
            return plan.origin.implied_commits[config.model]
        backbones = (placed.trial.options["backbone"] for placed in plan.placed())
        has_unpinned_trials |= any(
            options.get("model") == config.model and "commit" not in options
            for options in backbones
        )
    return config.commit if has_unpinned_trials else None


def _plans(store: Store) -> Iterator[Plan]:
    for name in store.sweeps():
        with suppress(InputError):  # Another sweep's damaged plan must not stop this one.
            yield store.plan(name)
