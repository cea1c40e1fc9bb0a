"""Reads the files of a model's repository, on the Hugging Face Hub or in a local folder.

The Hub is asked once which commit a name stands for. The files of a commit never change, so those
that are in the cache are then read without asking.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field

from ordbench.backbones.base import Backbone
from ordbench.errors import InputError, describe_error

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
_COMMIT = "[0-9a-f]{40}"


class RepositoryConfig(Backbone.Config):
    """The options of a backbone whose model may be on the Hub."""

    model: str
    commit: str | None = Field(None, pattern=f"^{_COMMIT}$")
    """The commit of the model's repository on the Hub. By default the newest when planning."""
    commit_is_implied: bool = False
    """Keeps the commit out of the id, as earlier releases did. ordbench fills it in."""

    def changed(self) -> dict[str, Any]:
        implied = ("commit", "commit_is_implied") if self.commit_is_implied else ()
        return {key: value for key, value in super().changed().items() if key not in implied}

    def hub_name(self) -> str | None:
        """Return the `owner/name` or `owner/name@revision` that is read, if any is."""
        raise NotImplementedError

    def on_the_hub(self) -> str:
        """Return `owner/name@commit`."""
        name = self.hub_name()
        assert name is not None
        return f"{name_and_revision(name)[0]}@{self.commit or commit_of(name)}"

    def pinned(self) -> Self:
        """Add the commit that the model's name stands for now, unless the name holds it."""
        name = self.hub_name()
        if name is None or self.commit or re.search(f"@{_COMMIT}$", name):
            return self
        return self.model_copy(update={"commit": commit_of(name)})


def name_and_revision(repository: str | Path) -> tuple[str, str | None]:
    """Split `owner/name@revision`, where the revision may be left out. A folder has none."""
    if isinstance(repository, Path):
        return str(repository), None
    name, _, revision = repository.partition("@")
    return name, revision or None


@cache
def commit_of(repository: str) -> str:
    """Find the commit that a name stands for. Offline, it is the one in the cache."""
    return _config_file(repository).parent.name


def read_config(repository: str | Path) -> dict[str, Any]:
    """Read config.json from a folder, which is given as a Path, or from the Hub."""
    file = _config_file(repository)
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise _unreadable(repository, error) from None


def _config_file(repository: str | Path) -> Path:
    from huggingface_hub import hf_hub_download

    if isinstance(repository, Path):
        return repository / "config.json"
    name, revision = name_and_revision(repository)
    try:
        return Path(hf_hub_download(name, "config.json", revision=revision))
    except Exception as error:  # Downloads fail in every way.
        raise _unreadable(repository, error) from None


def _unreadable(repository: str | Path, error: Exception) -> InputError:
    return InputError(
        f"the config.json of {repository} cannot be read ({describe_error(error)}). "
        "Check the model's name or path"
    )


def weights_file(folder: Path) -> Path:
    for name in WEIGHTS_FILES:
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{folder} has no {' or '.join(WEIGHTS_FILES)}. Save the weights there, as one file"
    )
