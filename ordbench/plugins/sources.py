"""The source files that a module's behaviour depends on, found without running them."""

import ast
import hashlib
import importlib.util
import io
import json
import sysconfig
import tokenize
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Self

from ordbench.errors import InputError
from ordbench.files import Record, write_atomically


class Sources(Record):
    files: dict[str, str]
    """Texts by their path from the import root. The module's own comes first."""

    @classmethod
    def gather(cls, root: Path, file: str) -> Self:
        """`file`, and all that it imports from under `root`, directly or not.

        Among installed packages only its own counts. ordbench itself has revision numbers instead.
        """
        own = PurePosixPath(file).parts[0]
        installed = is_installed(root)
        files: dict[str, str] = {}
        queue = [file]
        while queue:
            name = queue.pop(0)
            if name not in files:
                files[name] = _read(root / name)
                for imported in _imported_files(root, name, files[name]):
                    top = PurePosixPath(imported).parts[0]
                    if top != "ordbench" and (top == own or not installed):
                        queue.append(imported)
        return cls(files=files)

    @property
    def digest(self) -> str:
        """Of the texts alone, so that moving the files or changing line ends keeps it."""
        return hashlib.sha256(json.dumps(list(self.files.values())).encode()).hexdigest()[:20]

    def unpack(self, root: Path) -> None:
        for name, text in self.files.items():
            if not (root / name).resolve().is_relative_to(root.resolve()):
                raise InputError(f"a stored plug-in has a file outside its folder, {name!r}.")
            write_atomically(root / name, text.encode(_encoding(text)))


def is_installed(root: Path) -> bool:
    """Whether `root` is the standard library, or a folder that pip has installed into."""
    return root.resolve() == Path(sysconfig.get_path("stdlib")).resolve() or any(
        root.glob("*.dist-info")
    )


def module_file(root: Path, module: str) -> str | None:
    """The path from `root` of a module's or package's source."""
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


def _encoding(text: str) -> str:
    """The one that the text declares, or UTF-8."""
    return tokenize.detect_encoding(io.BytesIO(text.encode()).readline)[0]


def _imported_files(root: Path, file: str, text: str) -> Iterator[str]:
    """Also the `__init__.py` of each package on the way to a module, the file's own included."""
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
            if found := module_file(root, ".".join(parts[:depth])):
                yield found
