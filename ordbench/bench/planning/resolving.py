"""Finds the classes, data sets and weights that a sweep's names and paths stand for."""

from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from ordbench.backbones import Backbone
from ordbench.backbones.repositories import RepositoryConfig, commit_of
from ordbench.bench.planning.hub_commits import implied_commit
from ordbench.bench.planning.live_classes import LiveClass, Shapes
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.store import Store
from ordbench.bench.store.plan import Origin
from ordbench.data.loading.user_augmentation import AUGMENTATIONS
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, SettingError, StepError
from ordbench.files import file_digest, user_path
from ordbench.heads import LOSSES
from ordbench.plugins import Plugin
from ordbench.plugins.importing import forget_imports
from ordbench.registry import Component, Located, PluginRegistry, name_and_options, names_code
from ordbench.remote import locate
from ordbench.torch_state import default_torch_state


class ResolvedPaths(BaseModel):
    """What a sweep file's paths and plug-in names meant on the machine that planned it.

    A job on a cluster plans the sweep again with these.
    """

    plugins: dict[str, Plugin] = Field(default_factory=dict)
    weights: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """Each file's path and digest."""
    data: dict[str, str] = Field(default_factory=dict)
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The options that a model's folder or repository gave, by the options that named it."""
    implied_commits: dict[str, str] = Field(default_factory=dict)


class Resolver:
    """Reads each of a sweep's files once, however many settings name it, and fills `resolved`."""

    def __init__(self, sweep: Sweep, resolved: ResolvedPaths, store: Store | None) -> None:
        forget_imports()
        commit_of.cache_clear()  # A notebook may have asked the Hub days ago.
        self._store = store
        self._sweep = sweep
        self._resolved = resolved
        self._folder = sweep.document.path.parent
        self._open_dataset = cache(Dataset.open)
        self._classes: dict[str, type] = {}
        self._live: dict[Plugin, LiveClass] = {}
        """The classes that were given from Python, by the plug-ins that stand for them."""
        registries: list[PluginRegistry[Any]] = [LOSSES, AUGMENTATIONS]
        self._installed = {r.kind: r.descriptions().keys() - r.entries.keys() for r in registries}

    @property
    def origin(self) -> Origin:
        """The sweep's origin, with the files that it has been found to name."""
        data = {path: self.dataset(path).manifest.digest for path in self._resolved.data}
        weights = {path: digest for path, (_, digest) in self._resolved.weights.items()}
        commits = self._resolved.implied_commits
        found = {"data": data, "weights": weights, "implied_commits": commits}
        return self._sweep.origin.model_copy(update=found)

    def load(self, registry: PluginRegistry[Any], name: object) -> Located:
        """Load the class of a built-in component or a plug-in."""
        key = f"{registry.kind} {name!r}"
        name = self._sweep.document.classes.get(str(name), name)
        if key not in self._classes:
            with default_torch_state():  # Importing a plug-in may change it.
                plugin = self._resolved.plugins.get(key) or registry.find(name, self._folder)
                self._classes[key] = registry.load(plugin or name)
                if plugin and isinstance(name, type):
                    self._live[plugin] = LiveClass(registry.kind, name, plugin)
            if plugin:
                self._resolved.plugins[key] = plugin
        plugin = self._resolved.plugins.get(key)
        return plugin.name if plugin else str(name), self._classes[key], plugin

    def load_if_plugin(self, registry: PluginRegistry[Any], written: object) -> object:
        """Load a plug-in that an option names. Any other name is left to that option's parser."""
        name = name_and_options(written)[0]
        is_class = isinstance(name, type) or str(name) in self._sweep.document.classes
        if is_class or names_code(name) or str(name) in self._installed[registry.kind]:
            return registry.component(written, partial(self.load, registry))
        return written

    def compare_with_source(self, used: Component[Any, Any] | None, shapes: Shapes) -> None:
        """Refuse a class from Python that no longer does what its source says."""
        if used and used.plugin in self._live:
            self._live[used.plugin].require_same(used.config, shapes)

    def dataset(self, path: str) -> Dataset:
        try:
            if path not in self._resolved.data:
                place = locate(path, self._folder)
                absolute = place.resolve() if isinstance(place, Path) else place
                self._resolved.data[path] = str(absolute)
            dataset = self._open_dataset(locate(self._resolved.data[path]))
        except (InputError, StepError) as error:
            raise SettingError(("path",), str(error)) from None
        if dataset.manifest.is_test_only:
            problem = f"{path} has only test images. Use it with `ordbench evaluate`"
            raise SettingError(("path",), problem)
        return dataset

    def backbone_files(self, written: Backbone.Config) -> tuple[Backbone.Config, str | None]:
        """Complete a backbone's options from its files, and return its weights' digest too."""
        if (key := repr(written)) not in self._resolved.models:
            try:
                found = self._with_implied_commit(written.resolved_from(self._folder))
            except InputError as error:
                raise SettingError(("model",), str(error)) from None
            self._resolved.models[key] = {k: v for k, v in found if v != getattr(written, k)}
        options = written.model_copy(update=self._resolved.models[key])
        if options.weights is None:
            return options, None
        if options.weights not in self._resolved.weights:
            path = (self._folder / user_path(options.weights)).resolve()
            if not path.is_file():
                raise SettingError(("weights",), f"the file {path} does not exist. Check the path")
            self._resolved.weights[options.weights] = (str(path), file_digest(path))
        place, digest = self._resolved.weights[options.weights]
        return options.model_copy(update={"weights": place}), digest

    def _with_implied_commit(self, config: Backbone.Config) -> Backbone.Config:
        if not (self._store and isinstance(config, RepositoryConfig) and config.commit):
            return config
        if (implied := implied_commit(config, self._store)) is None:
            return config
        self._resolved.implied_commits[config.model] = implied
        return config.model_copy(update={"commit_is_implied": implied == config.commit})
