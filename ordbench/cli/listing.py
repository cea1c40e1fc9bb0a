"""The command that lists components."""

from typing import Annotated

import typer

from ordbench.backbones import BACKBONES
from ordbench.cli.terminal import say
from ordbench.data.importers import FORMATS
from ordbench.errors import InputError, unknown
from ordbench.heads import HEADS


def list_components(
    kind: Annotated[str, typer.Argument(help="heads, backbones, metrics or formats")],
) -> None:
    """List the heads, backbones, metrics or import formats."""
    kinds = {
        "heads": HEADS.descriptions,
        "backbones": BACKBONES.descriptions,
        "metrics": _metrics,
        "formats": FORMATS.descriptions,
    }
    if kind not in kinds:
        raise InputError(unknown("kind", kind, kinds))
    descriptions = kinds[kind]()
    width = max(map(len, descriptions))
    for name, description in descriptions.items():
        say(f"{name:{width}}  {description}")


def _metrics() -> dict[str, str]:
    from ordbench.reports.metrics import METRICS

    return {
        name: f"{metric.description} ({'higher' if metric.higher_is_better else 'lower'} is better)"
        for name, metric in METRICS.items()
    }
