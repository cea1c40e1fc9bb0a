"""Finds the source files that a module's behaviour depends on, without running them."""

import ast
import importlib.util
import io
import json
import sys
import sysconfig
import tokenize
from collections.abc import Iterator
from functools import cache
from importlib.abc import Loader
from pathlib import Path, PurePosixPath
from typing import Self

from ordbench.errors import InputError
from ordbench.files import Record, short_digest, write_atomically

_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "gpytorch", "numpy", "scipy")
"""Even where these are installed from a clone, they are no part of a plug-in."""


class Sources(Record):
    files: dict[str, str]
    """Each file's text, by its path from the import root. The plug-in's file comes first."""

    @classmethod
    def gather(
        cls, root: Path, file: str, text: str | None = None, only_under_root: bool = False
    ) -> Self:
        """Read `file`, unless its `text` is given, and all the user's files that it imports.

        Those are under `root`, or wherever else Python finds them outside its installed packages.
        """
        package = PurePosixPath(file).parts[0].removesuffix(".py")
        is_users_folder = not is_installed(root)

        @cache
        def folders(top: str) -> list[Path]:
            if top == "ordbench" or not (is_users_folder or top == package):
                return []  # ordbench has revision numbers instead.
            return _folders_of(top, root) if is_users_folder and not only_under_root else [root]

        files = {file: text or _read(root / file)}
        queue = [file]
        for name in queue:  # The list grows on the way.
            for module in _imported_modules(root, name, files[name]):
                for folder in folders(module.partition(".")[0]):
                    if imported := module_file(folder, module):
                        if imported not in files:
                            files[imported] = _read(folder / imported)
                            queue.append(imported)
                        break
        return cls(files=files)

    @property
    def digest(self) -> str:
        """Hash the texts alone, so that moving the files or changing line ends does not matter."""
        return short_digest(json.dumps(list(self.files.values())))

    def unpack(self, root: Path) -> None:
        for name, text in self.files.items():
            if not (root / name).resolve().is_relative_to(root.resolve()):
                raise InputError(f"a stored plug-in has a file outside its folder, {name!r}.")
            declared, _ = tokenize.detect_encoding(io.BytesIO(text.encode()).readline)
            write_atomically(root / name, text.encode(declared))


def is_installed(root: Path) -> bool:
    """Say whether `root` is the standard library, or a folder that pip has installed into."""
    is_stdlib = root.resolve() == Path(sysconfig.get_path("stdlib")).resolve()
    return is_stdlib or any(root.glob("*.dist-info"))


def path_of(root: Path, file: str) -> Path:
    """Say where one of a plug-in's files is: under `root`, or where else Python finds it."""
    if (root / file).exists():
        return root / file
    paths = (folder / file for folder in _folders_of(module_name(file).partition(".")[0], root))
    return next((path for path in paths if path.exists()), root / file)


def _folders_of(top: str, root: Path) -> list[Path]:
    """List the folders that a top-level module may be imported from, without installed packages."""
    if module_file(root, top) or top in _LIBRARIES or not top:
        return [root]
    # importlib.util.find_spec would answer with whatever module of that name was imported last.
    finders = (finder for finder in sys.meta_path if not isinstance(finder, Loader))
    spec = next(filter(None, (finder.find_spec(top, None) for finder in finders)), None)
    if spec is None or not (spec.submodule_search_locations or spec.has_location):
        return [root]
    places = spec.submodule_search_locations or [str(spec.origin)]
    folders = (Path(place).resolve().parent for place in places)
    return [root, *(folder for folder in folders if not is_installed(folder))]


def module_file(root: Path, module: str) -> str | None:
    """Return the path from `root` to the source of a module or package."""
    stem = module.replace(".", "/")
    names = (f"{stem}/__init__.py", f"{stem}.py") if module else ()
    return next((name for name in names if (root / name).is_file()), None)


def module_name(file: str) -> str:
    return file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _read(path: Path) -> str:
    try:
        return importlib.util.decode_source(path.read_bytes())
    except (SyntaxError, UnicodeError):
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8") from None


def _imported_modules(root: Path, file: str, text: str) -> Iterator[str]:
    """Yield the modules that `text` may import, and each package on the way."""
    try:
        tree = ast.parse(text)
    except SyntaxError as error:
        raise InputError(f"{root / file}, line {error.lineno}: {error.msg}") from None
    package = list(PurePosixPath(file).parts[:-1])
    modules = [package]
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parent = package[: len(package) + 1 - node.level] if node.level else []
            parent += node.module.split(".") if node.module else []
            modules += [[*parent, alias.name] for alias in node.names]
    for parts in modules:
        for depth in range(1, len(parts) + 1):
            yield ".".join(parts[:depth])
