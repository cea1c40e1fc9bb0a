"""The commands that list the components, and that check one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from annotated_types import Interval

from ordbench.arguments import command
from ordbench.errors import InputError, unknown

if TYPE_CHECKING:
    from ordbench.conformance import Finding


@command
def check(
    name: Annotated[str | type, "A name, file.py:Class or module:Class."],
    options: Annotated[Mapping[str, Any] | None, "Its options, such as link=probit."] = None,
    *,
    backbone: Annotated[
        bool, "Check the backbone of this name, even if a head has the same name."
    ] = False,
    size: Annotated[
        int, Interval(ge=1, le=4096), "The side of the images for a backbone or an augmentation."
    ] = 128,
) -> list["Finding"]:
    """Run the checks on a head, loss, feature method, metric, backbone or augmentation."""
    from ordbench.testing import findings, kind_of

    kind = "backbone" if backbone else kind_of(name)
    return list(findings(kind, name, (size, size), options or {}))


@command
def components(
    kind: Annotated[str, "heads, losses, feature_methods, backbones, metrics or formats."],
) -> dict[str, str]:
    """List the heads, losses, feature methods, backbones, metrics or import formats."""
    from ordbench.backbones import BACKBONES
    from ordbench.data.importers import FORMATS
    from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES

    if kind == "metrics":
        from ordbench.scoring.user_metrics import metric_descriptions

        return metric_descriptions()
    registries: dict[str, Any] = {
        "heads": HEADS,
        "losses": LOSSES,
        "feature_methods": FEATURE_METHODS,
        "backbones": BACKBONES,
        "formats": FORMATS,
    }
    if kind not in registries:
        raise InputError(unknown("kind", kind, [*registries, "metrics"]))
    return registries[kind].descriptions()
