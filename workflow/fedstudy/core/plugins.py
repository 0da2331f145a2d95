"""Load the code that a spec names, and watch what the user's part of it reads."""

import importlib
import inspect
import os
import sys
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from importlib.machinery import PathFinder
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from fedstudy.core.errors import UserError, explain, suggest
from fedstudy.core.importing import OURS, UserImporter, is_import_machinery, is_installed
from fedstudy.core.reads import Fingerprints, Reads, require_unchanged
from fedstudy.core.source import LIBRARIES, parse
from fedstudy.core.specs import Component
from fedstudy.core.watching import WRITTEN, listeners, start_watching

SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")


class Plugins:
    """Within `with Plugins(...) as plugins`, `plugins.load(component)` gives a function or class.

    Afterwards, or at any time between, `reads()` says what the user's code has depended on.
    """

    def __init__(
        self, study_folder: Path, frozen: Mapping[str, str] | None = None, *, watch: bool = True
    ) -> None:
        """Watching files leaves hooks in the process for good. Only what is cached needs it."""
        self._is_watching = watch
        self.fingerprints = Fingerprints(study_folder)
        self.wrote_files = False
        self._imported: set[str] = set()
        self._opened: Reads = {}
        self._written: set[Path] = set()
        self._loaded: list[Any] = []
        self.importer = UserImporter(study_folder, frozen or {}, self._imported.add)

    def __enter__(self) -> Self:
        self._path_before = list(sys.path)
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self.importer)
        listeners.append(self._note_access)
        return self

    def __exit__(self, *_: object) -> None:
        listeners.remove(self._note_access)
        sys.meta_path.remove(self.importer)
        sys.path[:] = self._path_before
        self.importer.forget()

    def load(self, component: Component) -> Any:
        if not component.is_plugin:
            return getattr(importlib.import_module(component.module), component.name)
        if self._is_watching:
            start_watching()
        path = self.fingerprints.study_folder / Path(component.module).expanduser()
        module = self.importer.import_file(Path(os.path.normpath(path)))
        if not hasattr(module, component.name):
            defined = [name for name, value in vars(module).items() if _is_from(value, module)]
            choices = f". {suggest(component.name, defined)}" if defined else ""
            raise UserError(f"{path.name} defines no '{component.name}'{choices}")
        self._note_arguments(component.arguments)
        self._loaded.append(getattr(module, component.name))
        return self._loaded[-1]

    @property
    def modules(self) -> list[ModuleType]:
        """The user's modules that have been imported."""
        return [sys.modules[name] for name in self.importer.paths if name in sys.modules]

    def reads(self) -> Reads:
        found = dict(self._opened)
        imported = set(self._imported)
        for path, source in self.importer.sources.items():
            parsed = parse(source, Path(path).name)
            found[self.fingerprints.name("module", Path(path))] = parsed.digest
            imported |= parsed.imports
        for name in imported:
            found |= {read: self.fingerprints.now(read) for read in self._reads_of_import(name)}
        return found

    def explain(self, error: BaseException) -> str:
        """The error in one line, with the user's file and line."""
        folder = self.fingerprints.study_folder
        shown = {
            path: os.path.relpath(path, folder) if Path(path).is_relative_to(folder) else path
            for path in self.importer.sources
        }
        # A layer of torch's can fail in a user's model without passing through the user's file.
        suspects = [error.about] if isinstance(error, UserError) else self._loaded
        definitions = dict.fromkeys(_definition(suspect, shown) for suspect in suspects)
        return explain(error, shown, fallback=" or ".join(filter(None, definitions)))

    def _reads_of_import(self, name: str) -> list[str]:
        if name.startswith("fedstudy."):
            return [f"fedstudy:{name}"] if self.fingerprints.package.file_of(name) else []
        needs_no_version = name in sys.stdlib_module_names or name in (*LIBRARIES, "fedstudy")
        is_users_own = name in self.importer.paths or name.startswith("fedstudy_plugin_")
        if "." in name or needs_no_version or is_users_own:
            return []
        return [f"package:{package}" for package in _packages_by_module().get(name, [])]

    def _note_arguments(self, value: Any) -> None:
        """An argument that names a file may be read by native code, which no hook can see."""
        if isinstance(value, dict | list):
            for inner in value.values() if isinstance(value, dict) else value:
                self._note_arguments(inner)
        elif isinstance(value, str):
            for path in (value, os.path.join(self.fingerprints.study_folder, value)):  # noqa: PTH118
                if os.path.isfile(path):  # noqa: PTH113 - unlike Path's, it accepts any text
                    self._note_read("file", Path(path))

    def _note_access(self, kind: str, path: str) -> None:
        absolute = os.path.abspath(path)  # noqa: PTH100 - without following links
        if is_installed(absolute) or absolute.startswith((OURS, *SYSTEM_FOLDERS)):
            return
        caller = sys._getframe(3)  # beyond the two frames in watching.py
        if absolute in self.importer.sources or is_import_machinery(caller):
            return
        if not self.importer.is_for_user(self.importer.callers(caller)):
            return
        if kind == WRITTEN:  # what the plug-in makes is its own scratch space, and no input
            self._written.add(Path(absolute))
            for read, spelling in product(("file", "entry"), (path, absolute)):
                self._opened.pop(self.fingerprints.name(read, Path(spelling)), None)
            self.wrote_files = True
        elif self._written.isdisjoint([Path(absolute), *Path(absolute).parents]):
            self._note_read(kind, Path(path))

    def _note_read(self, kind: str, path: Path) -> None:
        name = self.fingerprints.name(kind, path)
        found = {name: self.fingerprints.now(name)}
        if kind == "file":
            require_unchanged(self._opened, found)
        self._opened = found | self._opened


def _is_from(value: Any, module: ModuleType) -> bool:
    return callable(value) and getattr(value, "__module__", None) == module.__name__


def _definition(loaded: Any, shown: Mapping[str, str]) -> str:
    try:
        return f"{shown[inspect.getfile(loaded)]}, line {inspect.getsourcelines(loaded)[1]}"
    except (OSError, TypeError, KeyError):  # not written in the user's own files
        return ""


@cache
def _packages_by_module() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()
