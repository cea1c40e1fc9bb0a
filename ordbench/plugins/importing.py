"""Importing a plug-in so that the code that runs is the code that was hashed."""

import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from ordbench.errors import InputError, describe_error
from ordbench.plugins.sources import Sources, is_installed, module_name

_IMPORTED: dict[tuple[Path, str, str], ModuleType] = {}
_ROOTS: set[Path] = set()


def import_sources(root: Path, sources: Sources) -> ModuleType:
    """Import the first of the files, once for each version of them."""
    file = next(iter(sources.files))
    key = (root, file, sources.digest)
    if key not in _IMPORTED:
        try:
            if file.startswith("ordbench/") or (is_installed(root) and _is_searched(root)):
                _IMPORTED[key] = importlib.import_module(module_name(file))
            else:
                _IMPORTED[key] = _import_afresh(root, file, sources)
        except (Exception, SystemExit) as error:
            raise InputError(f"importing {root / file} failed{_describe(error, root)}") from None
    return _IMPORTED[key]


def _is_searched(root: Path) -> bool:
    return root not in _ROOTS and root in (Path(entry).resolve() for entry in sys.path)


def _import_afresh(root: Path, file: str, sources: Sources) -> ModuleType:
    """Older versions, and other plug-ins' modules of the same names, make way."""
    _ROOTS.add(root)
    for name in map(module_name, sources.files):
        origin = getattr(sys.modules.get(name), "__file__", None) or ""
        stems = (known / name.replace(".", "/") for known in _ROOTS)
        if any(Path(origin) in (stem.with_suffix(".py"), stem / "__init__.py") for stem in stems):
            del sys.modules[name]
    with _importing_from(root):
        if "/" in file:
            return importlib.import_module(module_name(file))
        # Under a name of its own, as the file's may be taken or be no identifier.
        module = ModuleType(f"ordbench_plugin_{sources.digest}")
        module.__file__ = str(root / file)
        sys.modules[module.__name__] = module
        exec(compile(sources.files[file], module.__file__, "exec"), vars(module))
        return module


@contextmanager
def _importing_from(root: Path) -> Iterator[None]:
    """No bytecode is kept: Python would reuse it after an edit of equal size within a second."""
    writing, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = writing
        sys.path.remove(str(root))
        if str(root) not in sys.path:
            sys.path.append(str(root))  # For imports inside functions; last, it hides nothing.


def _describe(error: BaseException, root: Path) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [f for f in frames if Path(f.filename).is_relative_to(root) and f.filename != __file__]
    place = f" at {Path(own[-1].filename).name}, line {own[-1].lineno}" if own else ""
    return f"{place}: {describe_error(error)}"
