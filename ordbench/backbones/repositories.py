"""Reads the files of a model's repository, on the Hugging Face Hub or in a local folder."""

import json
from pathlib import Path
from typing import Any

from ordbench.errors import InputError, describe_error

WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


def name_and_revision(repository: str | Path) -> tuple[str, str | None]:
    """Split `owner/name@revision`, where the revision may be left out. A folder has none."""
    if isinstance(repository, Path):
        return str(repository), None
    name, _, revision = repository.partition("@")
    return name, revision or None


def read_config(repository: str | Path) -> dict[str, Any]:
    """Read config.json from a folder, which is given as a Path, or from the Hub."""
    from huggingface_hub import hf_hub_download

    try:
        if isinstance(repository, Path):
            return dict(json.loads((repository / "config.json").read_bytes()))
        name, revision = name_and_revision(repository)
        file = hf_hub_download(name, "config.json", revision=revision)
        return dict(json.loads(Path(file).read_bytes()))
    except Exception as error:  # Downloads fail in every way.
        raise InputError(
            f"the config.json of {repository} cannot be read ({describe_error(error)}). "
            "Check the model's name or path"
        ) from None


def weights_file(folder: Path) -> Path:
    for name in WEIGHTS_FILES:
        if (folder / name).is_file():
            return folder / name
    raise InputError(
        f"{folder} has no {' or '.join(WEIGHTS_FILES)}. Save the weights there, as one file"
    )
