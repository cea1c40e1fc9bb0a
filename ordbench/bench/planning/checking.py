"""Turns one combination of a sweep's layers into typed settings, or names the mistake in it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ordbench.backbones import BACKBONES, Backbone
from ordbench.bench.model.settings import TrialSettings
from ordbench.bench.planning.dry_runs import ChosenHead, HeadTraits, try_class_weights, try_head
from ordbench.bench.planning.dry_steps import ChosenMethod, DryRun
from ordbench.bench.planning.live_classes import Shapes
from ordbench.bench.planning.merging import Merged, nested
from ordbench.bench.planning.metrics import SweepMetrics
from ordbench.bench.planning.resolving import Resolver
from ordbench.bench.planning.setting import DataSettings, Setting
from ordbench.bench.planning.sweep import Sweep
from ordbench.bench.planning.yaml_file import Document
from ordbench.bench.trial import TrainSettings
from ordbench.data.loading.augment import as_mapping
from ordbench.data.loading.user_augmentation import AUGMENTATIONS
from ordbench.errors import NoEffectError, SettingError
from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES, Head, Stage
from ordbench.registry import Component
from ordbench.scoring.decoders import OWN, can_decode, rule_for
from ordbench.settings import Settings
from ordbench.torch_state import default_torch_state

S = TypeVar("S", bound=Settings)
Values = dict[str, Any]


class _Sections:
    """Hands out a combination's sections, and points their errors at the right line."""

    def __init__(self, document: Document, merged: Merged) -> None:
        self._document = document
        self._merged = merged
        self.varied = dict(merged.varied)
        """The varied values, without those that have turned out to have no effect."""

    @contextmanager
    def open(self, section: str) -> Iterator[Values]:
        """Yield a section's values. An error in the block names the layer that wrote its value."""
        merged = self._merged
        try:
            yield dict(merged.sections[section])
        except SettingError as error:
            is_methods = section in ("head", "feature_method", "train")
            owner = ("methods", merged.method) if is_methods else ("tasks", merged.task)
            # The file may have the whole key, as `loss.alpha`, or only its first part.
            depth = len(error.key) if (section, ".".join(error.key)) in merged.places else 1
            key = (section, ".".join(error.key[:depth])) if error.key else (section,)
            place = merged.places.get(key, (*owner, *key))
            problem = error.problem
            if is_methods and place[:2] != owner:
                problem = f"for the method {merged.method!r}, {problem}"
            raise self._document.error((*place, *error.key[depth:]), problem) from None

    def parse(self, section: str, values: Values, parser: Callable[[Values], S]) -> S:
        """Parse a section, and drop a searched key without effect, such as Adam's momentum."""
        while True:
            try:
                return parser(nested(values))
            except NoEffectError as error:
                option = ".".join(error.key)
                if (key := f"{section}.{option}") not in self._merged.searched:
                    raise
                del values[option], self.varied[key]


class Checker:
    def __init__(self, sweep: Sweep, resolver: Resolver, metrics: SweepMetrics) -> None:
        self._sweep = sweep
        self._resolver = resolver
        self._metrics = metrics
        self._traits: dict[str, HeadTraits] = {}
        self._tokens: dict[str, bool] = {}
        self._dry_runs: dict[str, DryRun] = {}
        self._tried_steps: set[object] = set()

    @default_torch_state()
    def check(self, merged: Merged) -> Setting:
        """Parse each section, and then try whether the parts work together."""
        resolver = self._resolver
        sections = _Sections(self._sweep.document, merged)
        with sections.open("head") as values:
            name, head_class, plugin = resolver.load(HEADS, _pop_head_name(values))
            options = sections.parse("head", values, partial(self._head_options, head_class))
            head = Component(name, head_class, options, plugin)
        with sections.open("backbone") as values:
            name, backbone_class, plugin = resolver.load(BACKBONES, values.pop("name", "small_cnn"))
            written = sections.parse("backbone", values, backbone_class.Config.parse)
            config, weights_digest = resolver.backbone_files(written)
            backbone = Component(name, backbone_class, config, plugin)
        with sections.open("feature_method") as values:
            method = self._feature_method(sections, values)
        with sections.open("train") as values:
            parser = partial(_train_settings, head, method, config.frozen)
            train = sections.parse("train", values, parser)
        with sections.open("data") as values:
            data = sections.parse("data", values, self._data_settings)
            dataset = resolver.dataset(data.path)
            image_size = data.augment.output_size(dataset.manifest.size)
        if method and not (data.augment.is_random or data.augment.custom):
            method = replace(method, config=method.config.without_augmentation())

        shapes = Shapes(dataset.manifest.folds[0].counts["train"], image_size)
        for section, component in (
            ("head", head.config.loss_component),
            ("head", head),
            ("feature_method", method),
            ("backbone", backbone),
            ("data", data.augment.custom),
        ):
            with sections.open(section):
                resolver.compare_with_source(component, shapes)
        with sections.open("head"):
            traits = self._try_head(head, shapes)
        self._metrics.check(shapes, traits.has_probabilities)
        owner = "feature_method" if method else "head"
        with sections.open(owner):
            features_train = bool(config.neck_widths) or not config.frozen
            dry_run = self._dry_run(head, method, shapes, features_train)
            dry_run.check_augmentations(data.augment)
        with sections.open("head") as values:
            rule = self._decoding_rule(traits, head_names_one="decoder" in values)
        if rule != OWN and head.plugin is None:  # Its own decoder then stays out of the id.
            default = {"decoder": head.kind.Config.model_fields["decoder"].default}
            head = replace(head, config=head.config.model_copy(update=default))
            sections.varied.pop("head.decoder", None)

        standardised = config.frozen and data.standardise_features
        settings = TrialSettings(
            head, backbone, train, data.augment, weights_digest, standardised, method
        )
        metric = self._metrics.selecting
        spares = bool(train.weight_decay) and self._has_tokens(backbone, image_size)
        stages = dry_run.stages
        setting = Setting(sections.varied, dataset, data, metric, settings, rule, stages, spares)
        with sections.open("train"):
            _require_an_epoch_each(stages, train)
            if train.class_weights:
                try_class_weights(head, len(shapes.rank_counts), setting.sampling)
        with sections.open(owner):
            self._try_steps(dry_run, setting, None if setting.caches_features else image_size)
        return setting

    def _feature_method(self, sections: _Sections, values: Values) -> ChosenMethod | None:
        """Load the feature method. `name: null` takes away one that an earlier layer has set."""
        if values and "name" not in values:
            known = ", ".join(FEATURE_METHODS.entries)
            raise SettingError(("name",), f"is missing. Choose from: {known}")
        if (written := values.pop("name", None)) is None:
            sections.parse("feature_method", values, Settings.parse)
            return None
        name, kind, plugin = self._resolver.load(FEATURE_METHODS, written)
        return Component(
            name, kind, sections.parse("feature_method", values, kind.Config.parse), plugin
        )

    def _dry_run(
        self, head: ChosenHead, method: ChosenMethod | None, shapes: Shapes, features_train: bool
    ) -> DryRun:
        if (key := repr((head, method, shapes, features_train))) not in self._dry_runs:
            self._dry_runs[key] = DryRun.build(head, method, shapes.rank_counts, features_train)
        return self._dry_runs[key]

    def _try_steps(
        self, dry_run: DryRun, setting: Setting, image_size: tuple[int, int] | None
    ) -> None:
        settings = setting.settings
        changed = settings.head.config.changed().keys() & {"loss", "soft_labels"}
        sets_loss = bool(changed) or settings.train.class_weights
        if (key := (id(dry_run), image_size, sets_loss)) not in self._tried_steps:
            dry_run.check_steps(image_size)
            if sets_loss:
                dry_run.check_use_of_loss(image_size)
            self._tried_steps.add(key)

    def _has_tokens(
        self, backbone: Component[Backbone, Backbone.Config], image_size: tuple[int, int]
    ) -> bool:
        """Say whether a backbone trains tables that weight decay leaves alone."""
        has_none = backbone.kind.parameters_without_decay is Backbone.parameters_without_decay
        if has_none or backbone.config.frozen:
            return False
        if (key := repr((backbone, image_size))) not in self._tokens:
            self._tokens[key] = False
            with suppress(Exception):  # The check before training explains why it cannot be built.
                built = backbone.kind(image_size, backbone.config.without_downloads())
                self._tokens[key] = bool(built.parameters_without_decay())
        return self._tokens[key]

    def _head_options(self, kind: type[Head], values: Values) -> Head.Config:
        if kind.Config.takes_any_loss() and values.get("loss") is not None:
            with _errors_under("loss"):
                values = values | {"loss": self._resolver.load_if_plugin(LOSSES, values["loss"])}
        return kind.Config.parse(values)

    def _data_settings(self, values: Values) -> DataSettings:
        augment = values.get("augment", {})
        with _errors_under("augment"):
            augment = as_mapping(self._sweep.document.classes.get(str(augment), augment))
        if isinstance(augment, dict) and augment.get("custom") is not None:
            with _errors_under("augment", "custom"):
                custom = self._resolver.load_if_plugin(AUGMENTATIONS, augment["custom"])
            augment = augment | {"custom": custom}
        return DataSettings.parse(values | {"augment": augment})

    def _try_head(self, head: ChosenHead, shapes: Shapes) -> HeadTraits:
        if (key := repr((head, shapes.rank_counts))) not in self._traits:
            self._traits[key] = try_head(head, shapes.rank_counts)
        metric = self._metrics.selecting
        if metric.scorer.needs_probabilities and not self._traits[key].has_probabilities:
            problem = f"gives no rank probabilities, which select.metric {metric.name!r} needs"
            raise SettingError(("name",), f"{head.name!r} {problem}")
        return self._traits[key]

    def _decoding_rule(self, traits: HeadTraits, head_names_one: bool) -> str:
        """Choose a head's decoder. One that it names is passed over only if the file says so."""
        select = self._sweep.top.select
        rule = rule_for(select.decoder, self._metrics.selecting.scorer)
        if not can_decode(rule, traits.has_probabilities, traits.has_score):
            return OWN
        if head_names_one and rule != OWN and "decoder" not in select.model_fields_set:
            raise SettingError(
                ("decoder",),
                f"has no effect, as the {rule} rule decodes every head by default. Leave it out, "
                "or set select.decoder to own to give each head its own rule",
            )
        return rule


@contextmanager
def _errors_under(*option: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise type(error)((*option, *error.key), error.problem) from None


def _train_settings(
    head: ChosenHead, method: ChosenMethod | None, frozen: bool, values: Values
) -> TrainSettings:
    train = TrainSettings.parse(values)
    for name, part in (("the head", head), ("the feature method", method)):
        if part and train.batch_size < (least := part.config.smallest_batch()):
            problem = f"{name} learns nothing from batches of fewer than {least} images"
            raise SettingError(("batch_size",), problem)
    if frozen and (keys := train.changed().keys() & {"tuned_blocks", "layer_decay"}):
        raise NoEffectError((min(keys),), "has no effect on a frozen backbone")
    return train


def _require_an_epoch_each(stages: Sequence[Stage], train: TrainSettings) -> None:
    if round(train.epochs * sum(stage.share for stage in stages)) < len(stages):
        problem = f"{train.epochs} is too few to give each of the {len(stages)} stages its share"
        raise SettingError(("epochs",), f"{problem}. Raise it")


def _pop_head_name(values: Values) -> object:
    if "name" not in values:
        raise SettingError(("name",), f"is missing. Choose from: {', '.join(HEADS.entries)}")
    name = values.pop("name")
    if str(name) in FEATURE_METHODS.entries and name not in HEADS.descriptions():
        raise SettingError(
            ("name",),
            f"{name} is a feature method, which goes with any head. Write "
            f"head: {{name: softmax}} and feature_method: {{name: {name}}}",
        )
    return name
