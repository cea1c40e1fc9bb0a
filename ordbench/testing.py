"""Runs the conformance suites as assertions, for tests of your own components."""

import pkgutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ordbench.backbones import BACKBONES, Backbone
from ordbench.backbones import conformance as backbone_rules
from ordbench.conformance import Finding, run_checks
from ordbench.data.loading import conformance as augmentation_rules
from ordbench.data.loading.augment import Augment
from ordbench.data.loading.user_augmentation import AUGMENTATIONS, Augmentation
from ordbench.errors import InputError, unknown
from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES, FeatureMethod, Head, OrdinalLoss
from ordbench.heads import conformance as head_rules
from ordbench.heads.feature_methods import conformance as feature_method_rules
from ordbench.heads.losses import conformance as loss_rules
from ordbench.registry import PluginRegistry, names_code
from ordbench.scoring import conformance as metric_rules
from ordbench.scoring.metrics import built_in_metric
from ordbench.scoring.user_metrics import METRIC_PLUGINS, Metric

__tracebackhide__ = True  # pytest then points at the caller's line.
_REGISTRIES: tuple[PluginRegistry[Any], ...]
_REGISTRIES = (HEADS, BACKBONES, LOSSES, FEATURE_METHODS, METRIC_PLUGINS, AUGMENTATIONS)


def check_head(head: str | type[Head], /, **options: Any) -> None:
    """Raise an AssertionError that names each rule that a head breaks.

    Args:
        head: A name or class, as `create_head` takes it.
        **options: The head's options, as in a sweep file.
    """
    _assert_passed(_head_findings(head, options))


def check_backbone(
    backbone: str | type[Backbone], image_size: tuple[int, int] = (128, 128), /, **options: Any
) -> None:
    """Raise an AssertionError that names each rule that a backbone breaks.

    Args:
        backbone: A name or class, as `create_backbone` takes it.
        image_size: The height and width of the test images, in pixels.
        **options: The backbone's options, as in a sweep file.
    """
    _assert_passed(backbone_rules.check(backbone, image_size, **options))


def check_loss(loss: str | type[OrdinalLoss], /, **options: Any) -> None:
    """Raise an AssertionError that names each rule that a loss breaks."""
    _assert_passed(loss_rules.check(loss, **options))


def check_feature_method(method: str | type[FeatureMethod], /, **options: Any) -> None:
    """Raise an AssertionError that names each rule that a feature method breaks."""
    _assert_passed(feature_method_rules.check(method, **options))


def check_metric(metric: str | type[Metric], /, **options: Any) -> None:
    """Raise an AssertionError that names each rule that a metric breaks."""
    _assert_passed(metric_rules.check(metric, **options))


def check_augmentation(
    augmentation: str | type[Augmentation],
    image_size: tuple[int, int] = (128, 128),
    /,
    **options: Any,
) -> None:
    """Raise an AssertionError that names each rule that an augmentation breaks."""
    _assert_passed(augmentation_rules.check(augmentation, image_size, **options))


def kind_of(name: str | type) -> str:
    """Say whether a name or class is a head, a backbone or another kind of component."""
    if isinstance(name, str) and not names_code(name):
        # Where two registries have a name, the first one wins.
        known = {key: each.kind for each in reversed(_REGISTRIES) for key in each.descriptions()}
        if name not in known and not built_in_metric(name):
            raise InputError(unknown("head", name, dict.fromkeys([*HEADS.entries, *known])))
        return known.get(name, "metric")
    plugin = None if isinstance(name, type) else HEADS.find(name, Path.cwd())
    cls = plugin.load() if plugin else name
    for registry in _REGISTRIES:
        with suppress(TypeError):
            if issubclass(cls, pkgutil.resolve_name(registry.base)):  # type: ignore[arg-type]
                return registry.kind
    bases = ", ".join(registry.base.replace(":", ".") for registry in _REGISTRIES)
    raise InputError(f"{getattr(cls, '__name__', name)} has to be a subclass of one of {bases}")


def findings(
    kind: str, name: Any, image_size: tuple[int, int], options: Mapping[str, Any]
) -> Iterator[Finding]:
    """Run the suite of one kind of component."""
    if kind == "backbone":
        return backbone_rules.check(name, image_size, **options)
    if kind == "augmentation":
        return augmentation_rules.check(name, image_size, **options)
    if kind == "head":
        return _head_findings(name, options)
    rules = {"feature method": feature_method_rules, "loss": loss_rules, "metric": metric_rules}
    return rules[kind].check(name, **options)


def _head_findings(head: str | type[Head], options: Mapping[str, Any]) -> Iterator[Finding]:
    def names_valid_augmentations(build: head_rules.Build) -> None:
        """This rule stands here, as heads know nothing of augmentations."""
        for stage in build([20] * 3).stages():
            Augment().for_stage(stage.augment)

    checks = (*head_rules.CHECKS, names_valid_augmentations)
    return run_checks(checks, head_rules.builder(head, **options))


def _assert_passed(findings: Iterable[Finding]) -> None:
    if broken := [f"{finding.rule}: {finding.problem}" for finding in findings if finding.problem]:
        raise AssertionError("\n".join(broken))
