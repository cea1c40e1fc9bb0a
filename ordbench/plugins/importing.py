"""Imports a plug-in so that the code that runs is the code that was hashed."""

import builtins
import importlib
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ordbench.errors import InputError, describe_error
from ordbench.plugins.sources import Sources, is_installed, module_name, path_of

_IMPORTED: dict[tuple[Path, str, str], ModuleType] = {}
_ROOTS: set[Path] = set()
_LIBRARIES = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


def import_sources(root: Path, sources: Sources) -> ModuleType:
    """Import the first of the files, once for each version of them."""
    key = (root, next(iter(sources.files)), sources.digest)
    if key not in _IMPORTED:
        _IMPORTED[key] = import_afresh(root, sources)
    return _IMPORTED[key]


def forget_imports() -> None:
    """Have every plug-in imported again, since this process may have changed its modules."""
    _IMPORTED.clear()


def import_afresh(root: Path, sources: Sources) -> ModuleType:
    file = next(iter(sources.files))
    on_path = root not in _ROOTS and root in (Path(entry).resolve() for entry in sys.path)
    try:
        if file.startswith("ordbench/") or (on_path and is_installed(root)):
            return importlib.import_module(module_name(file))
        return _Version(root, sources).import_first_file()
    except (Exception, SystemExit) as error:
        raise InputError(f"importing {root / file} failed{_where_and_why(error, root)}") from None


class _Version(MetaPathFinder, Loader):
    """One version of a plug-in's files. Its import statements always get that version's modules.

    Two plug-ins may well have helpers of the same name, and may import them inside a method, long
    after the other was loaded. So each import statement first puts its own version in place.
    """

    def __init__(self, root: Path, sources: Sources) -> None:
        self._root = root
        self._sources = sources
        self._files = {module_name(file): file for file in sources.files}
        tops = {name.partition(".")[0] for name in self._files}
        self._top_modules = {top for top in tops if not _is_library(sys.modules.get(top))}
        self._modules: dict[str, ModuleType] = {}
        self._builtins = vars(builtins) | {"__import__": self._import}

    def import_first_file(self) -> ModuleType:
        file = next(iter(self._sources.files))
        _ROOTS.add(self._root)
        if str(self._root) not in sys.path:
            sys.path.append(str(self._root))  # For imports by a computed name. It hides nothing.
        importlib.invalidate_caches()
        with self._in_place():
            if "/" in file:
                return importlib.import_module(module_name(file))
            # The module gets a new name, since the file's may be taken or not be an identifier.
            module = ModuleType(f"ordbench_plugin_{self._sources.digest}")
            sys.modules[module.__name__] = module
            self._run(file, module)
            return module

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        is_package = any(other.startswith(f"{name}.") for other in self._files)
        is_package |= self._files.get(name, "").endswith("__init__.py")
        if name.partition(".")[0] not in self._top_modules or not (
            is_package or name in self._files
        ):
            return None
        spec = ModuleSpec(name, self)
        if is_package:
            spec.submodule_search_locations = [str(path_of(self._root, name.replace(".", "/")))]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in self._files:  # A folder without __init__.py has no code.
            self._run(self._files[module.__name__], module)

    def _run(self, file: str, module: ModuleType) -> None:
        path = path_of(self._root, file)
        vars(module).update(__file__=str(path), __builtins__=self._builtins)
        exec(compile(self._sources.files[file], path, "exec"), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        if sys.meta_path[0] is self or not (level or name.partition(".")[0] in self._top_modules):
            return builtins.__import__(name, globals, locals, fromlist, level)
        with self._in_place():
            return builtins.__import__(name, globals, locals, fromlist, level)

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        """Put this version's modules in place. Afterwards the user gets theirs back."""
        displaced = {name: sys.modules.pop(name) for name in self._loaded_names()}
        sys.modules.update(self._modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = {name: sys.modules[name] for name in self._loaded_names()}
            for name, module in displaced.items():
                if not isinstance(getattr(module, "__loader__", None), _Version):
                    sys.modules[name] = module

    def _loaded_names(self) -> list[str]:
        prefixes = tuple(f"{top}." for top in self._top_modules)
        return [n for n in list(sys.modules) if n in self._top_modules or n.startswith(prefixes)]


def _is_library(module: ModuleType | None) -> bool:
    """Say whether a module is Python's or an installed one, which no helper may replace."""
    if module is None or isinstance(getattr(module, "__loader__", None), _Version):
        return False
    file = getattr(module, "__file__", None)
    if file is None:  # A built-in module, or a folder without __init__.py.
        return not hasattr(module, "__path__")
    return any(Path(file).is_relative_to(folder) for folder in _LIBRARIES)


def _where_and_why(error: BaseException, root: Path) -> str:
    stack = traceback.extract_tb(error.__traceback__)
    frames = [f for f in stack if Path(f.filename).is_relative_to(root) and f.filename != __file__]
    place = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
    return f"{place}: {describe_error(error)}"
