"""A trial's settings as typed objects, from the planner to the training step.

The planner builds them from the sweep file, and a `Trial` is their stored form. Only this module
reads that form back.
"""

from dataclasses import dataclass
from typing import Any, Self

from ordbench.backbones import BACKBONES, Backbone
from ordbench.bench.trial import TrainSettings, Trial
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.user_augmentation import AUGMENTATIONS
from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES, FeatureMethod, Head
from ordbench.registry import Component
from ordbench.scoring.user_metrics import METRIC_PLUGINS, ChosenMetric
from ordbench.settings import Settings
from ordbench.torch_state import default_torch_state


@dataclass(frozen=True)
class TrialSettings:
    """All that is needed to build a trial's model and to train it."""

    head: Component[Head, Head.Config]
    backbone: Component[Backbone, Backbone.Config]
    train: TrainSettings
    augment: Augment
    weights_digest: str | None
    """The digest of the file that the backbone starts from, if there is one."""
    standardised: bool
    feature_method: Component[FeatureMethod, FeatureMethod.Config] | None = None

    @classmethod
    @default_torch_state()  # Importing a plug-in may change it.
    def of(cls, trial: Trial) -> Self:
        """Load a stored trial's classes, and parse its options."""
        options, plugins = trial.options, trial.plugins
        head = dict(options["head"])
        kind = HEADS.stored_class(trial.head, plugins.get("head"))
        if kind.Config.takes_any_loss() and isinstance(head.get("loss"), dict):
            head["loss"] = LOSSES.stored(head["loss"], plugins.get("loss"))
        elif kind.Config.takes_any_loss():
            LOSSES.refuse_unrecorded_code(head.get("loss"))
        augment = dict(options["augment"])
        if augment.get("custom"):
            augment["custom"] = AUGMENTATIONS.stored(augment["custom"], plugins.get("augmentation"))
        backbone = options["backbone"] | {"name": trial.backbone}
        method = None
        if trial.feature_method:
            written = options["feature_method"] | {"name": trial.feature_method}
            method = FEATURE_METHODS.stored(written, plugins.get("feature_method"))
        return cls(
            Component(trial.head, kind, kind.Config.parse(head), plugins.get("head")),
            BACKBONES.stored(backbone, plugins.get("backbone")),
            trial.train,
            Augment.parse(augment),
            trial.weights_digest,
            trial.standardised,
            method,
        )

    def as_trial(self, metric: ChosenMetric, revisions: dict[str, int], **fields: Any) -> Trial:
        """Make the stored form. `fields` are its other fields, such as the seed and the fold."""
        head, backbone = self.head, self.backbone
        options: dict[str, Settings] = {"head": head.config, "backbone": backbone.config}
        options |= {"train": self.train, "augment": self.augment}
        if method := self.feature_method:
            options["feature_method"] = method.config
        if metric.component:
            options["metric"] = metric.component.config
        optional: dict[str, Component[Any, Any] | None] = {
            "loss": head.config.loss_component,
            "augmentation": self.augment.custom,
            "metric": metric.component,
            "feature_method": method,
        }
        used = {kind: part for kind, part in optional.items() if part}
        # The first release had none of these, so their first revision stays out of the id.
        raised = {kind: part.kind.revision for kind, part in used.items() if part.kind.revision > 1}
        used |= {"head": head, "backbone": backbone}
        return Trial.identify(
            options,
            head=head.name,
            backbone=backbone.name,
            feature_method=method and method.name,
            metric=metric.name,
            revisions=revisions | raised,
            plugins={kind: part.plugin for kind, part in used.items() if part.plugin},
            weights_digest=self.weights_digest,
            standardised=self.standardised,
            **fields,
        )

    @property
    def backbone_follows_seed(self) -> bool:
        """Whether the seed changes the initial backbone. For a plug-in it always may."""
        is_pretrained = getattr(self.backbone.config, "pretrained", False)
        return bool(self.backbone.plugin) or not (is_pretrained or self.weights_digest)


@default_torch_state()
def selection_metric(trial: Trial) -> ChosenMetric:
    """Load the metric that chooses a stored trial's epoch."""
    if (plugin := trial.plugins.get("metric")) is None:
        return ChosenMetric.parse(trial.metric)
    written = trial.options["metric"] | {"name": plugin.name}
    return ChosenMetric.of(METRIC_PLUGINS.stored(written, plugin))
