"""From one combination of a sweep's layers to checked settings, and the trials that they make."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from ordbench.backbones import BACKBONES, Backbone
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.planning.dry_runs import (
    ChosenHead,
    HeadTraits,
    try_class_weights,
    try_head,
    try_metric,
)
from ordbench.bench.planning.live_classes import LiveClass, Shapes
from ordbench.bench.planning.merging import Merged, nested
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.planning.yaml_file import Place
from ordbench.bench.store.plan import Origin
from ordbench.bench.trial import FEATURES_REVISION, TRAINING_REVISION, TrainSettings, Trial
from ordbench.data.loading import batches as loading
from ordbench.data.loading.augment import Augment, as_mapping
from ordbench.data.loading.user_augmentation import AUGMENTATIONS
from ordbench.data.manifest import Dataset
from ordbench.errors import InputError, NoEffectError, SettingError, StepError
from ordbench.files import file_digest, user_path
from ordbench.heads import HEADS, LOSSES, Head
from ordbench.plugins import Plugin
from ordbench.plugins.importing import forget_imports
from ordbench.registry import Component, Located, PluginRegistry, name_and_options, names_code
from ordbench.remote import locate
from ordbench.reports.settings import ReportSettings
from ordbench.scoring.decoders import OWN, can_decode, rule_for
from ordbench.scoring.metrics import METRICS
from ordbench.scoring.user_metrics import METRIC_PLUGINS, ChosenMetric
from ordbench.settings import Settings
from ordbench.torch_state import default_torch_state

S = TypeVar("S", bound=Settings)


class DataSettings(Settings):
    path: str = Field(coerce_numbers_to_str=True)
    augment: Augment = Augment()
    read: loading.Read = "cache"
    share: float = Field(1.0, gt=0, le=1)
    views: int = Field(8, ge=0, le=1000)
    """How many augmented copies of a training image a frozen backbone caches. 0 caches nothing."""
    standardise_features: bool = True
    """Whether a frozen backbone's features reach the head with mean 0 and SD 1."""


@dataclass(frozen=True)
class Setting:
    """One checked combination of a method's options on a task, not yet for any seed or fold."""

    varied: dict[str, object]
    dataset: Dataset
    data: DataSettings
    metric: ChosenMetric
    settings: TrialSettings
    decoder: str
    sampling: tuple[str, ...]
    """How each stage of training draws its batches."""

    @property
    def key(self) -> str:
        """A text that is equal for settings that train the same models."""
        return self.trials([0], 0)[0].id

    def trials(self, seeds: Sequence[int], fold: int, **fields: Any) -> tuple[Trial, ...]:
        data, backbone = self.data, self.settings.backbone
        revisions = {
            "backbone": backbone.kind.revision,
            "head": self.settings.head.kind.revision,
            "loading": loading.REVISION,
            "training": TRAINING_REVISION,
        }
        # A user's augmentation may mix a batch's images, and the cache's batches span all splits.
        if (
            backbone.config.frozen
            and data.read == "cache"
            and data.views
            and not data.augment.custom
        ):
            revisions["features"] = FEATURES_REVISION
            fields["views"] = data.views if data.augment.is_random else 0
        fields |= {"dataset": self.dataset.manifest.digest, "read": data.read, "share": data.share}
        fields |= {"fold": fold, "metric": self.metric, "revisions": revisions}
        fields["decoder"] = self.decoder
        return tuple(self.settings.as_trial(seed=seed, **fields) for seed in seeds)


class ResolvedPaths(BaseModel):
    """What a sweep file's paths and plug-in names meant on the machine that planned it.

    A job on a cluster plans the sweep again with these.
    """

    plugins: dict[str, Plugin] = Field(default_factory=dict)
    weights: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """Each file's path and digest."""
    data: dict[str, str] = Field(default_factory=dict)
    models: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The options that a local model's folder gave, by the options that named it."""


class Resolver:
    """Reads each of a sweep's files once, however many settings name it."""

    def __init__(self, sweep: Sweep, resolved: ResolvedPaths) -> None:
        forget_imports()
        self.sweep, self.resolved = sweep, resolved
        self.folder = sweep.document.path.parent
        self._open_dataset = cache(Dataset.open)
        self._classes: dict[str, type] = {}
        self._live: dict[Plugin, LiveClass] = {}
        """The classes that were given from Python, by the plug-ins that stand for them."""
        self._tried: dict[str, HeadTraits] = {}
        registries: list[PluginRegistry[Any]] = [LOSSES, AUGMENTATIONS]
        self._installed = {r.kind: r.descriptions().keys() - r.entries.keys() for r in registries}
        self._metrics_tried: set[tuple[int, bool]] = set()
        self.metrics: dict[Place, ChosenMetric] = {}
        """The metrics that the sweep names, by their places in the file."""
        select, report = sweep.top.select, sweep.top.report
        self._choose_metric(("select", "metric"), select.metric)
        if report.metric is not None:
            self._choose_metric(("report", "metric"), report.metric)
        for number, written in enumerate(report.main_metrics, 1):
            self._choose_metric(("report", "main_metrics", str(number)), written)

    @property
    def report(self) -> ReportSettings:
        """The report's settings, with each metric under the name that its scores have."""
        report, names = self.sweep.top.report, {p: m.name for p, m in self.metrics.items()}
        with self._at(("report",)):
            metrics = dict.fromkeys([*METRICS, *names.values()])
            report.check_names(methods=self.sweep.methods, tasks=self.sweep.tasks, metrics=metrics)
        main = tuple(name for place, name in names.items() if "main_metrics" in place)
        named = {"metric": names.get(("report", "metric")), "main_metrics": main}
        return report.model_copy(update=named)

    @property
    def origin(self) -> Origin:
        """The sweep's origin, with the files that it has been found to name."""
        data = {
            path: self._open_dataset(locate(place)).manifest.digest
            for path, place in self.resolved.data.items()
        }
        weights = {path: digest for path, (_, digest) in self.resolved.weights.items()}
        return self.sweep.origin.model_copy(update={"data": data, "weights": weights})

    @default_torch_state()
    def resolve(self, task: str, method: str, merged: Merged) -> Setting:
        @contextmanager
        def located(section: str) -> Iterator[dict[str, Any]]:
            """Point an error in a merged section at the layer that its value came from."""
            owner = ("methods", method) if section in ("head", "train") else ("tasks", task)
            try:
                yield dict(merged.sections[section])
            except SettingError as error:
                depth = len(error.key) if (section, ".".join(error.key)) in merged.places else 1
                key = (section, ".".join(error.key[:depth])) if error.key else (section,)
                place = merged.places.get(key, (*owner, *key))
                problem = error.problem
                if section in ("head", "train") and place[:2] != owner:
                    problem = f"for the method {method!r}, {problem}"
                raise self.sweep.document.error((*place, *error.key[depth:]), problem) from None

        varied = dict(merged.varied)

        def parse(read: Callable[[dict[str, Any]], S], section: str, values: dict[str, Any]) -> S:
            """Parse a section, and drop a searched key without effect, such as Adam's momentum."""
            while True:
                try:
                    return read(nested(values))
                except NoEffectError as error:
                    option = ".".join(error.key)
                    if (key := f"{section}.{option}") not in merged.searched:
                        raise
                    del values[option], varied[key]

        with located("head") as values:
            name, head_class, plugin = self._load(HEADS, _head_name(values))
            options = parse(partial(self._head_options, head_class), "head", values)
            head = Component(name, head_class, options, plugin)
        with located("backbone") as values:
            name, backbone_class, plugin = self._load(BACKBONES, values.pop("name", "small_cnn"))
            config, digest = self._find_files(
                parse(backbone_class.Config.parse, "backbone", values)
            )
            backbone = Component(name, backbone_class, config, plugin)
        with located("train") as values:
            train = parse(partial(_train_settings, head, config.frozen), "train", values)
        with located("data") as values:
            data = parse(self._data_settings, "data", values)
            dataset = self._dataset(data.path)
            size = data.augment.output_size(dataset.manifest.size)
        metric, num_ranks = self.metrics["select", "metric"], len(dataset.manifest.ranks)
        shapes = Shapes(dataset.manifest.folds[0].counts["train"], size)
        with located("head"):
            self._compare_with_source(head.config.loss_component, shapes)
            self._compare_with_source(head, shapes)
        with located("backbone"):
            self._compare_with_source(backbone, shapes)
        with located("data"):
            self._compare_with_source(data.augment.custom, shapes)
        for place, named in self.metrics.items():
            with self._at(place):
                self._compare_with_source(named.component, shapes)
        with located("head"):
            traits = self._try_out(head, dataset)
            if metric.scorer.needs_probabilities and not traits.has_probabilities:
                problem = f"gives no rank probabilities, which select.metric {metric.name!r} needs"
                raise SettingError(("name",), f"{head.name!r} {problem}")
        self._try_metrics(num_ranks, traits.has_probabilities)
        sampling = traits.sampling(train, config.frozen)
        if train.class_weights:
            with located("train"):
                _require_plain(sampling)
                try_class_weights(head, num_ranks)
        rule = rule_for(self.sweep.top.select.decoder, metric.scorer)
        if not can_decode(rule, traits.has_probabilities, traits.has_score):
            rule = OWN
        with located("head") as values:
            self._require_a_choice_of_decoder(rule, values)
        if rule != OWN and head.plugin is None:  # Its own decoder then stays out of the id.
            default = {"decoder": head.kind.Config.model_fields["decoder"].default}
            head = replace(head, config=head.config.model_copy(update=default))
            varied.pop("head.decoder", None)
        standardised = config.frozen and data.standardise_features
        settings = TrialSettings(head, backbone, train, data.augment, digest, standardised)
        return Setting(varied, dataset, data, metric, settings, rule, sampling)

    def _require_a_choice_of_decoder(self, rule: str, head: dict[str, Any]) -> None:
        """Refuse to pass over a decoder that a head was given, unless the file asks for that."""
        is_chosen = "decoder" in self.sweep.top.select.model_fields_set
        if "decoder" in head and rule != OWN and not is_chosen:
            raise SettingError(
                ("decoder",),
                f"has no effect, as the {rule} rule decodes every head by default. Leave it out, "
                "or set select.decoder to own to give each head its own rule",
            )

    def _head_options(self, kind: type[Head], values: dict[str, Any]) -> Head.Config:
        if kind.Config.takes_any_loss() and values.get("loss") is not None:
            with _inside("loss"):
                values = values | {"loss": self._if_a_plugin(LOSSES, values["loss"])}
        return kind.Config.parse(values)

    def _data_settings(self, values: dict[str, Any]) -> DataSettings:
        augment = values.get("augment", {})
        with _inside("augment"):
            augment = as_mapping(self.sweep.document.classes.get(str(augment), augment))
        if isinstance(augment, dict) and augment.get("custom") is not None:
            with _inside("augment", "custom"):
                augment = augment | {"custom": self._if_a_plugin(AUGMENTATIONS, augment["custom"])}
        return DataSettings.parse(values | {"augment": augment})

    def _if_a_plugin(self, registry: PluginRegistry[Any], written: object) -> object:
        """Load a plug-in that an option names. Any other name is left to that option's parser."""
        name = name_and_options(written)[0]
        is_users = isinstance(name, type) or str(name) in self.sweep.document.classes
        if is_users or names_code(name) or str(name) in self._installed[registry.kind]:
            return registry.component(written, partial(self._load, registry))
        return written

    def _load(self, registry: PluginRegistry[Any], name: object) -> Located:
        key = f"{registry.kind} {name!r}"
        if given := self.sweep.document.classes.get(str(name)):
            name = given
        if key not in self._classes:
            with default_torch_state():  # Importing a plug-in may change it.
                plugin = self.resolved.plugins.get(key) or registry.find(name, self.folder)
                self._classes[key] = registry.load(plugin or name)
                if plugin and isinstance(name, type):
                    self._live[plugin] = LiveClass(registry.kind, name, plugin)
            if plugin:
                self.resolved.plugins[key] = plugin
        plugin = self.resolved.plugins.get(key)
        return plugin.name if plugin else str(name), self._classes[key], plugin

    def _compare_with_source(self, used: Component[Any, Any] | None, shapes: Shapes) -> None:
        if used and used.plugin in self._live:
            self._live[used.plugin].require_same(used.config, shapes)

    def _dataset(self, path: str) -> Dataset:
        try:
            if path not in self.resolved.data:
                place = locate(path, self.folder)
                self.resolved.data[path] = str(
                    place.resolve() if isinstance(place, Path) else place
                )
            dataset = self._open_dataset(locate(self.resolved.data[path]))
            if dataset.manifest.is_test_only:
                raise InputError(f"{path} has only test images. Use it with `ordbench evaluate`")
            return dataset
        except (InputError, StepError) as error:
            raise SettingError(("path",), str(error)) from None

    def _find_files(self, written: Backbone.Config) -> tuple[Backbone.Config, str | None]:
        """Read a local model's folder, and find and hash the file of weights."""
        if (key := repr(written)) not in self.resolved.models:
            try:
                found = written.resolved_from(self.folder)
            except InputError as error:
                raise SettingError(("model",), str(error)) from None
            self.resolved.models[key] = {k: v for k, v in found if v != getattr(written, k)}
        options = written.model_copy(update=self.resolved.models[key])
        if options.weights is None:
            return options, None
        if options.weights not in self.resolved.weights:
            path = (self.folder / user_path(options.weights)).resolve()
            if not path.is_file():
                raise SettingError(("weights",), f"the file {path} does not exist. Check the path")
            self.resolved.weights[options.weights] = (str(path), file_digest(path))
        place, digest = self.resolved.weights[options.weights]
        return options.model_copy(update={"weights": place}), digest

    def _try_out(self, head: ChosenHead, data: Dataset) -> HeadTraits:
        key = repr((head, data.manifest.digest))
        if key not in self._tried:
            self._tried[key] = try_head(head, data.manifest.folds[0].counts["train"])
        return self._tried[key]

    def _choose_metric(self, place: Place, written: object) -> None:
        with self._at(place):
            metric = ChosenMetric.parse(written, partial(self._load, METRIC_PLUGINS))
            namesakes = (other for other in self.metrics.values() if other.name == metric.name)
            if any(other.component != metric.component for other in namesakes):
                raise SettingError((), f"another metric is also named {metric.name}. Rename one")
            self.metrics[place] = metric

    def _try_metrics(self, num_ranks: int, has_probabilities: bool) -> None:
        if (num_ranks, has_probabilities) in self._metrics_tried:
            return
        self._metrics_tried.add((num_ranks, has_probabilities))
        for place, metric in self.metrics.items():
            with self._at(place):
                metric.require_scale(num_ranks)
                try_metric(metric.scorer, num_ranks, has_probabilities)

    @contextmanager
    def _at(self, place: Place) -> Iterator[None]:
        try:
            yield
        except SettingError as error:
            raise self.sweep.document.error((*place, *error.key), error.problem) from None


@contextmanager
def _inside(*option: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise type(error)((*option, *error.key), error.problem) from None


def _require_plain(sampling: Sequence[str]) -> None:
    for balanced in set(sampling) - {"plain"}:
        problem = f"{balanced} sampling already gives each rank the same weight"
        raise SettingError(("class_weights",), f"{problem}. Set train.sampling: plain")


def _train_settings(head: ChosenHead, frozen: bool, values: dict[str, Any]) -> TrainSettings:
    train = TrainSettings.parse(values)
    if train.batch_size < (least := head.config.smallest_batch()):
        problem = f"the head learns nothing from batches of fewer than {least} images"
        raise SettingError(("batch_size",), problem)
    for key in sorted(train.changed().keys() & {"tuned_blocks", "layer_decay"}) if frozen else ():
        raise NoEffectError((key,), "has no effect on a frozen backbone")
    return train


def _head_name(values: dict[str, Any]) -> object:
    if "name" not in values:
        raise SettingError(("name",), f"is missing. Choose from: {', '.join(HEADS.entries)}")
    return values.pop("name")
