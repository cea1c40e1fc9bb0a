"""Finds the files that no unfinished sweep needs. Results, reports and plans always stay."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ordbench.bench.store import paths
from ordbench.bench.store.leases import holder_of, live_drivers
from ordbench.bench.store.plan import Plan
from ordbench.bench.store.selection import trials_left
from ordbench.bench.store.store import Store
from ordbench.data.loading.cache import cached_arrays
from ordbench.files import cache_folder

# A store or a cache may be a folder that also holds the user's own `features` or `weights`.
_OWN_NAMES = {
    paths.TRIALS: r"[0-9a-f]{20}/.+",
    paths.FEATURES: r"\.?[0-9a-f]{64}\..+",
    paths.CLAIMS: r"[0-9a-f]{20}-\d+\.json",
    paths.DRIVERS: r"\.?[0-9a-f]{32}\.json(\.\w+\.part)?",
    "weights": r"[0-9a-f]{64}(\.\w+)?",
    "plugins": r"[0-9a-f]{20}",
}


@dataclass(frozen=True)
class UnusedFile:
    kind: str
    place: str
    size: int
    remove: Callable[[], None]


def find_unused(stores: Sequence[Store]) -> list[UnusedFile]:
    """List what these stores and this machine's cache can lose. Other stores are not asked."""
    unused: list[UnusedFile] = []
    needed: set[str] = set()
    for store in stores:
        unfinished: set[str] = set()
        for plan in map(store.plan, store.sweeps()):
            if (left := trials_left(plan, store)).to_do:
                needed.update(_cache_keys(plan))
                unfinished.update(trial.id for trial in left.ready)
        unused += _in_store(store, unfinished, needed)
    return [*unused, *_in_cache(needed)]


def _in_store(store: Store, unfinished: set[str], needed: set[str]) -> Iterator[UnusedFile]:
    def unused(kind: str, folder: str, name: str, size: int) -> UnusedFile:
        path = f"{folder}/{name}"
        return UnusedFile(kind, f"{store.location}/{path}", size, partial(store.files.remove, path))

    def sizes(folder: str) -> dict[str, int]:
        listed = store.files.sizes(folder).items()
        return {name: size for name, size in listed if re.fullmatch(_OWN_NAMES[folder], name)}

    # Listed before asking who is alive, so that a driver that starts meanwhile loses nothing.
    trials, claims, beats = map(sizes, (paths.TRIALS, paths.CLAIMS, paths.DRIVERS))
    live = {driver.driver for driver in live_drivers(store)}
    held = {n.partition("-")[0] for n in claims if holder_of(store, f"{paths.CLAIMS}/{n}") in live}
    for name, size in trials.items():
        trial, _, file = name.partition("/")
        if trial in held:
            continue
        if file == paths.CHECKPOINT and trial not in unfinished:
            yield unused("checkpoints", paths.TRIALS, name, size)
        elif file.startswith(".") and file.endswith(".part"):
            yield unused("leftovers", paths.TRIALS, name, size)
    for name, size in sizes(paths.FEATURES).items():
        if name.partition(".")[0] not in needed:
            yield unused("caches", paths.FEATURES, name, size)
    if not live:
        yield from (unused("leftovers", paths.CLAIMS, *claim) for claim in claims.items())
    for name, size in beats.items():
        may_be_in_progress = live and name.startswith(".")
        if name.removesuffix(".json") not in live and not may_be_in_progress:
            yield unused("leftovers", paths.DRIVERS, name, size)


def _cache_keys(plan: Plan) -> Iterator[str]:
    """Yield the digests of a plan's data sets and weights, and "plugins" if it has any."""
    yield from plan.data
    for placed in plan.placed():
        yield placed.trial.weights_digest or ""
        if placed.trial.plugins:
            yield "plugins"


def _in_cache(needed: set[str]) -> Iterator[UnusedFile]:
    def cached(folder: str) -> list[Path]:
        listed = sorted(cache_folder().glob(f"{folder}/*"))
        return [path for path in listed if re.fullmatch(_OWN_NAMES[folder], path.name)]

    for path in (*cached_arrays(), *cached("weights")):
        if path.name.partition(".")[0] not in needed:
            remove = partial(path.unlink, missing_ok=True)
            yield UnusedFile("caches", str(path), _size(path), remove)
    if "plugins" not in needed:
        for path in cached("plugins"):
            yield UnusedFile("caches", str(path), _size(path), partial(shutil.rmtree, path))


def _size(path: Path) -> int:
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())
