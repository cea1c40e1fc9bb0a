"""Identifies the code that decides a trial's numbers, and keeps it the same on every node."""

import hashlib
import shutil
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

import ordbench

PACKAGE = Path(ordbench.__file__).parent
LIBRARIES = ("torch", "timm", "gpytorch", "numpy")
Versions = tuple[tuple[str, str], ...]


def package_files() -> list[Path]:
    """List the package's files relative to its folder, without hidden files and bytecode."""
    files = (path.relative_to(PACKAGE) for path in PACKAGE.rglob("*") if path.is_file())
    return sorted(f for f in files if not any(p.startswith((".", "__pyc")) for p in f.parts))


def copy_package(folder: Path) -> Path:
    """Copy the package for Ray, which would obey a nearby .gitignore and upload any .env."""
    for file in package_files():
        (folder / PACKAGE.name / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(PACKAGE / file, folder / PACKAGE.name / file)
    return folder / PACKAGE.name


@cache
def source_digest() -> str:
    """Hash the package's source, which may change while its version number does not."""
    texts = ((PACKAGE / file).read_bytes() for file in package_files() if file.suffix == ".py")
    return hashlib.sha256(b"\0".join(texts)).hexdigest()[:12]


@cache
def versions() -> Versions:
    """Return the versions that every node of a cluster must share with the driver."""
    return (
        ("Python", "{}.{}".format(*sys.version_info)),
        ("ordbench", source_digest()),
        *libraries(),
        ("ray", _version("ray")),
    )


@cache
def libraries() -> Versions:
    """Return the versions of the libraries that compute a trial's numbers."""
    return tuple((library, _version(library)) for library in LIBRARIES)


@cache
def result_versions(backbone: str) -> dict[str, str]:
    """Return the versions that a trial's result records."""
    used = ["torch", "timm", "gpytorch"]
    if backbone == "transformers":
        used.append("transformers")
    return {"ordbench": ordbench.__version__} | {name: metadata.version(name) for name in used}


def differences(expected: Versions) -> str:
    """Say how this node differs, as in "has torch 2.11.0 where the driver has 2.14.1"."""
    here = dict(versions()) if expected else {}
    return ", and ".join(
        f"has {name} {here[name]} where the driver has {version}"
        for name, version in expected
        if here[name] != version
    )


def _version(library: str) -> str:
    """Leave out a build's suffix, as a head node may well have torch's CPU build."""
    try:
        return metadata.version(library).partition("+")[0]
    except metadata.PackageNotFoundError:
        return "(none)"
