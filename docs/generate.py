"""Writes the reference pages of commands, sweep keys and components: `make reference`.

Names, defaults and choices come from the code. descriptions.yaml says what each key means.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import ordbench
from ordbench.backbones import BACKBONES, Backbone
from ordbench.bench.planning.searching.space import ON_FROZEN_FEATURES, WITH_A_NECK
from ordbench.bench.planning.setting import DataSettings
from ordbench.bench.planning.sweep import SearchSettings, Select, TopLevel
from ordbench.bench.trial import TrainSettings
from ordbench.cli.commands import commands
from ordbench.data.loading.augment import PRESETS, Augment
from ordbench.heads import FEATURE_METHODS, HEADS, LOSSES, Head
from ordbench.heads.options import LossOptions
from ordbench.registry import PluginRegistry
from ordbench.reports.settings import ReportSettings
from ordbench.settings import listed_values

FOLDER = Path(__file__).parent
DESCRIPTIONS = yaml.safe_load((FOLDER / "descriptions.yaml").read_text())
NOTICE = "<!-- Written by `make reference` from the code and docs/descriptions.yaml. -->"
TAKES_FLAGS_OF = {"init": "shard", "submit": "run", "evaluate": "report"}
SECTIONS = {
    "select": Select,
    "data": DataSettings,
    "data.augment": Augment,
    "train": TrainSettings,
    "search": SearchSettings,
    "report": ReportSettings,
}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join(["| " + " | ".join(header) + " |", "|---" * len(header) + "|", *lines])


def code(value: Any) -> str:
    """Write a value as a sweep file would."""
    text = yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=1000)
    return f"`{text.strip()[1:-1]}`"


def commands_page() -> list[str]:
    parsers = commands()
    parts = ["# Commands", "`ordbench --version` prints the version."]
    for name, command in parsers.items():
        arguments = [p.name.upper() for p in command.params if p.param_type_name == "argument"]
        parts += [f"## {name}", f"`{' '.join(['ordbench', name, *arguments])}`", command.help]
        flags = flags_of(command)
        if other := TAKES_FLAGS_OF.get(name):
            theirs = flags_of(parsers[other])
            lacking = [flag for flag in theirs if flag.startswith("`--") and flag not in flags]
            exceptions = " and ".join(lacking)
            parts.append(f"It also takes the flags of [{other}](#{other}), except {exceptions}.")
            flags = {flag: text for flag, text in flags.items() if theirs.get(flag) != text}
        parts.append("\n".join(f"- {flag}: {text}" for flag, text in flags.items()))
    return parts


def flags_of(command: Any) -> dict[str, str]:
    flags = {}
    for parameter in command.params:
        names = [*parameter.opts, *parameter.secondary_opts]
        if parameter.param_type_name == "argument":
            names = [parameter.name.upper()]
        text = re.sub(r"(?<![\w`])--[a-z-]+", r"`\g<0>`", parameter.help)
        if parameter.required and parameter.param_type_name == "option":
            text += " Required."
        elif parameter.default is not None and parameter.default is not False:
            text += f" Default: `{parameter.default}`."
        flags[", ".join(f"`{name}`" for name in names)] = text
    return flags


def values_of(field: FieldInfo) -> str:
    """Give a key's default, and then its other choices."""
    default = None if field.is_required() else field.get_default(call_default_factory=True)
    has_default = default not in (None, (), {}) and not isinstance(default, BaseModel)
    values = [f"**{code(default)}**"] if has_default else []
    values += [code(value) for value in listed_values(field.annotation) if value != default]
    return ", ".join(values)


def key_list(owner: str, fields: Mapping[str, FieldInfo]) -> str:
    """Describe each key. One without a description, or a description without a key, is an error."""
    described = DESCRIPTIONS.get(owner, {})
    if odd := sorted(described.keys() ^ fields.keys()):
        raise ValueError(f"descriptions.yaml and the code disagree on {odd} under {owner!r}.")
    lines = []
    for key, text in described.items():
        values = values_of(fields[key])
        lines.append(f"- `{key}` ({values}): {text}." if values else f"- `{key}`: {text}.")
    return "\n".join(lines)


def sweep_keys_page() -> list[str]:
    parts = [
        "# Sweep keys",
        "[Write a sweep](../guides/sweeps.md) has examples. Defaults are in bold.",
        "## The top level",
        key_list("top level", TopLevel.model_fields),
    ]
    for name, section in SECTIONS.items():
        parts += [f"## {name}", key_list(name, section.model_fields)]
        if section is Augment:
            presets = [[f"`{preset}`", code(keys)] for preset, keys in PRESETS.items()]
            parts.append(table(["Preset", "Equals"], presets))
    return parts


def own_options(registry: PluginRegistry[Any], shared: Collection[str] = ()) -> Iterator[str]:
    for name in registry.entries:
        fields = registry.load(name).Config.model_fields
        own = {key: field for key, field in fields.items() if key not in shared}
        if options := key_list(f"{registry.kind} {name}", own):
            yield f"### {name}\n\n{options}"


def names_table(kind: str) -> str:
    rows = [[f"`{name}`", text] for name, text in ordbench.components(kind).items()]
    return table(["Name", "Description"], rows)


def heads_table() -> str:
    rows = []
    for name, description in HEADS.descriptions().items():
        config = HEADS.load(name).Config
        loss, decoder = config.model_fields["loss"], config.model_fields["decoder"]
        losses = f"**{code(loss.default)}**, any" if config.takes_any_loss() else values_of(loss)
        rows.append([f"`{name}`", description, losses, values_of(decoder)])
    return table(["Name", "Description", "`loss`", "`decoder`"], rows)


def spaces_table() -> str:
    spaces = {
        "Every head that trains": Head.search_space,
        "The same, on standardised frozen features": ON_FROZEN_FEATURES,
        "The same, with a neck": WITH_A_NECK,
    }
    for registry in (HEADS, LOSSES, FEATURE_METHODS):
        for name in registry.entries:
            ranges = registry.load(name).search_space.items()
            spaces[f"`{name}`"] = {k: v for k, v in ranges if v != Head.search_space.get(k)}
    rows = [[owner, code(space)] for owner, space in spaces.items() if space]
    return table(["For", "`space`"], rows)


def components_page() -> list[str]:
    soft_labels = {key: field for key, field in LossOptions.model_fields.items() if key != "loss"}
    return [
        "# Components",
        "These are the built-in names and their options. Defaults are in bold.",
        "## Heads",
        '[Heads](../concepts/heads.md) has the formulas. "Any" stands for any [loss](#losses).',
        heads_table(),
        "A head with the loss `nll` takes these options:",
        key_list("soft labels", soft_labels),
        *own_options(HEADS, shared=["loss", "decoder", *soft_labels]),
        "## Losses",
        "[Losses](../concepts/losses.md) has the formulas.",
        names_table("losses"),
        *own_options(LOSSES),
        "## Feature methods",
        "[Feature methods](../concepts/feature-methods.md) has the formulas.",
        names_table("feature_methods"),
        *own_options(FEATURE_METHODS),
        "## Backbones",
        names_table("backbones"),
        "Every backbone takes these options:",
        key_list("every backbone", Backbone.Config.model_fields),
        *own_options(BACKBONES, shared=Backbone.Config.model_fields),
        "## Default search spaces",
        spaces_table(),
        "## Metrics",
        DESCRIPTIONS["metrics"],
        names_table("metrics"),
        "## Import formats",
        names_table("formats"),
    ]


def pages() -> dict[Path, str]:
    written = {
        "commands": commands_page(),
        "sweep-keys": sweep_keys_page(),
        "components": components_page(),
    }
    return {
        FOLDER / "reference" / f"{name}.md": "\n\n".join([NOTICE, *parts]) + "\n"
        for name, parts in written.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
