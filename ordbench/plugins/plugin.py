"""Finds a user's class, and identifies it by the digest of its source."""

import importlib.util
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Self

import psutil
from pydantic import BaseModel

from ordbench.errors import InputError, unknown
from ordbench.files import cache_folder, short_digest, user_path
from ordbench.plugins.importing import import_afresh, import_sources
from ordbench.plugins.sources import Sources, module_file, path_of
from ordbench.plugins.standalone import Standalone

_LIVE: dict[tuple[str, str], Standalone] = {}  # This process's own classes, by digest and name.
_uses_live_classes = ContextVar("uses_live_classes", default=False)


@contextmanager
def using_live_classes() -> Iterator[None]:
    """Give a script or notebook its own classes back, so that its breakpoints work.

    Use this only right after planning has compared those classes with their sources.
    """
    token = _uses_live_classes.set(True)
    try:
        yield
    finally:
        _uses_live_classes.reset(token)


class Plugin(BaseModel, frozen=True):
    root: str
    """The folder that imports start from, on the machine that planned the sweep."""
    file: str
    """The path from `root`."""
    name: str
    digest: str

    @classmethod
    def find(cls, reference: str, folder: Path | None) -> Self:
        """Find `file.py:Class` or `module:Class`. A module in `folder` hides an installed one."""
        place, _, name = reference.rpartition(":")
        if name.isidentifier() and place.endswith(".py") and folder is not None:
            root, file = _locate_file(folder / user_path(place.replace("\\", "/")))
        elif all(part.isidentifier() for part in (*place.split("."), name)):
            root, file = _locate_module(place, folder)
        else:
            raise InputError(f"expected file.py:Class or module:Class, not {reference!r}")
        return cls(root=str(root), file=file, name=name, digest=Sources.gather(root, file).digest)

    @classmethod
    def of_class(cls, live: type) -> Self:
        """Find the file of a module's class. For any other class, write a file in the cache."""
        module = sys.modules.get(live.__module__)
        name = live.__name__
        path = Path(getattr(module, "__file__", None) or "notebook").resolve()
        is_script = live.__module__ in ("__main__", "__mp_main__")
        if path.suffix == ".py" and hasattr(module, live.__qualname__) and not is_script:
            return cls.find(f"{path.name}:{name}", path.parent)
        file = f"standalone_{name}.py"
        try:
            standalone = Standalone(live)
            files, is_stale = _with_helpers(file, standalone.text)
            plugin = cls.find(f"{file}:{name}", _unpack(Sources(files=files)))
            plugin.load()
        except (InputError, SyntaxError) as error:
            raise InputError(
                f"the class {name} cannot be saved as code: {error}. Move the class and what it "
                "uses into a module file and import it, or pass values as options of its Config"
            ) from None
        if is_stale:
            _LIVE.pop((plugin.digest, name), None)
        else:
            _LIVE[plugin.digest, name] = standalone
        return plugin

    def sources(self) -> Sources:
        """Read the files. Raise InputError if they have changed since they were found."""
        for only_under_root in (True, False):  # A stored copy has all its files in one folder.
            with suppress(OSError, InputError):
                sources = Sources.gather(
                    Path(self.root), self.file, only_under_root=only_under_root
                )
                if sources.digest == self.digest:
                    return sources
        raise InputError(
            f"{Path(self.root, self.file)} or a file that it imports changed after planning. "
            "Run the sweep again."
        )

    def load(self) -> object:
        """Import the class from its source, unless a run trains a script's class itself."""
        live = _LIVE.get((self.digest, self.name))
        if live and _uses_live_classes.get() and live.is_current():
            return live.cls
        return self._class_in(import_sources(Path(self.root), self.sources()))

    def load_afresh(self) -> object:
        """Import the class in modules of its own, which nothing has used or changed."""
        return self._class_in(import_afresh(Path(self.root), self.sources()))

    def _class_in(self, module: ModuleType) -> object:
        if not hasattr(module, self.name):
            classes = [name for name, value in vars(module).items() if isinstance(value, type)]
            raise InputError(f"{self.file}: {unknown('class', self.name, classes)}")
        return getattr(module, self.name)

    def on_this_node(self, copy: Sources) -> Self:
        """Point at the original files if they are here and unchanged, or else unpack `copy`.

        The originals come first since they may need data or compiled files beside them.
        """
        for root in (self.root, *sys.path):
            with suppress(InputError):
                here = self.model_copy(update={"root": root})
                here.sources()
                return here
        return self.model_copy(update={"root": str(_unpack(copy)), "file": next(iter(copy.files))})


def _with_helpers(file: str, text: str) -> tuple[dict[str, str], bool]:
    """Add the user's modules that a file imports. Say if this process may hold an older version."""
    folder = cache_folder() / "plugins"  # It holds no module, so they are found as Python does.
    files = Sources.gather(folder, file, text).files
    edits = (path_of(folder, helper).stat().st_mtime for helper in files if helper != file)
    started = psutil.Process().create_time() + 1  # Linux rounds that time down.
    return files, max(edits, default=0) > started


def _unpack(sources: Sources) -> Path:
    folder = cache_folder() / "plugins" / short_digest(sources.to_bytes())
    sources.unpack(folder)
    return folder


def _locate_file(path: Path) -> tuple[Path, str]:
    """Split a path into the folder above its package and the rest, so relative imports work."""
    if not path.is_file():
        raise InputError(f"the file {path} does not exist. Check the path")
    path = path.resolve()
    root = path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        root = root.parent
    return root, path.relative_to(root).as_posix()


def _locate_module(module: str, folder: Path | None) -> tuple[Path, str]:
    roots = [] if folder is None else [folder]
    importlib.invalidate_caches()
    with suppress(ValueError):  # `__main__` may have no spec.
        if spec := importlib.util.find_spec(module.partition(".")[0]):
            places = spec.submodule_search_locations or [spec.origin or ""]
            roots += [Path(place).parent for place in places]
    for root in roots:
        if file := module_file(root, module):
            return root.resolve(), file
    raise InputError(
        f"there is no Python source for the module {module!r}. Install it, or name its file, "
        "as in folder/file.py:Class"
    )
