"""The conformance suites as assertions, for the tests of your own heads and backbones."""

from collections.abc import Iterable
from typing import Any

from ordbench.backbones import Backbone
from ordbench.backbones import conformance as backbone_rules
from ordbench.conformance import Finding
from ordbench.heads import Head
from ordbench.heads import conformance as head_rules

__tracebackhide__ = True  # pytest then points at the caller's line.


def check_head(head: str | type[Head], /, **options: Any) -> None:
    """Raise AssertionError naming each rule that the head breaks with these options."""
    _assert_kept(head_rules.check(head, **options))


def check_backbone(
    backbone: str | type[Backbone], image_size: tuple[int, int] = (128, 128), /, **options: Any
) -> None:
    """The same for a backbone, on images of (height, width)."""
    _assert_kept(backbone_rules.check(backbone, image_size, **options))


def _assert_kept(findings: Iterable[Finding]) -> None:
    if broken := [f"{finding.rule}: {finding.problem}" for finding in findings if finding.problem]:
        raise AssertionError("\n".join(broken))
