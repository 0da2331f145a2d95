"""Import the user's Python files as if from where they lie, but with the text that was planned."""

import importlib
import importlib.util
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType

from fedstudy.core.errors import UserError
from fedstudy.core.locations import PACKAGE
from fedstudy.core.source import parse

INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())
OURS = f"{PACKAGE}/"


def is_installed(path: str) -> bool:
    """Whether a file belongs to Python or to a package, which is then tracked by its version."""
    return path.startswith(tuple(f"{folder}/" for folder in INSTALLED))


def is_import_machinery(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith(("importlib", "_frozen_import"))


class UserImporter(MetaPathFinder):
    """Finds and loads the modules that plug-ins import, and remembers their sources.

    `frozen` holds sources by path. They are used in place of the files, so that an edit does not
    reach a job that is still queued. `on_import` is told each top-level name that plug-ins cause
    to be imported.
    """

    def __init__(
        self, study_folder: Path, frozen: Mapping[str, str], on_import: Callable[[str], None]
    ) -> None:
        self.study_folder = study_folder
        self.frozen = frozen
        self.on_import = on_import
        self.sources: dict[str, bytes] = {}  # by path
        self.paths: dict[str, str] = {}  # by module name
        self._folders: list[str] = []  # where the user's modules are looked for
        self._aliases: dict[Path, str] = {}
        self._already_imported = {name.partition(".")[0] for name in sys.modules}

    def import_file(self, path: Path) -> ModuleType:
        """A file in a package is imported under its real name, so both kinds of import work."""
        root = path.parent
        while (root / "__init__.py").is_file():
            root = root.parent
        nearby = dict.fromkeys([root, path.parent, self.study_folder])
        self._folders = [*map(str, nearby), *self._folders]
        inner = path.relative_to(root).with_suffix("").parts
        if root != path.parent and inner[0] not in self._already_imported:
            name = ".".join(inner).removesuffix(".__init__")
            self._import_package(inner[0], root)
        else:
            name = f"{self._alias(path)}.{path.stem.replace('.', '_')}"
        if name not in sys.modules:
            importlib.import_module(name.rpartition(".")[0] or name)
        if name not in sys.modules:  # its package may just have imported it
            self._execute(name, path)
        return sys.modules[name]

    def _import_package(self, name: str, root: Path) -> None:
        path = root / name / "__init__.py"
        if name not in sys.modules:
            self._execute(name, path)
        elif self.paths.get(name) != str(path):
            raise UserError(f"two plug-ins lie in different packages called {name}; rename one")

    def _alias(self, path: Path) -> str:
        """A made-up package for a loose file's folder, so the file may be called random.py.

        Checkpoints refer to classes by this name, so it must not depend on where the folder is.
        """
        if path.parent not in self._aliases:
            alias = f"fedstudy_plugin_{parse(self.source(str(path)), path.name).digest}"
            while alias in sys.modules:
                alias += "_"
            spec = ModuleSpec(alias, None, is_package=True)
            spec.submodule_search_locations = [str(path.parent)]
            sys.modules[alias] = importlib.util.module_from_spec(spec)
            self._aliases[path.parent] = alias
        return self._aliases[path.parent]

    def _execute(self, name: str, path: Path) -> None:
        loader = _FrozenLoader(name, str(path), self)
        spec = importlib.util.spec_from_file_location(name, path, loader=loader)
        assert spec is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(sys.modules[name])

    def source(self, path: str) -> bytes:
        if path not in self.sources:
            frozen = self.frozen.get(path)
            self.sources[path] = Path(path).read_bytes() if frozen is None else thaw(frozen)
        return self.sources[path]

    def frozen_sources(self) -> dict[str, str]:
        """All that have been imported, by path."""
        return {path: freeze(source) for path, source in self.sources.items()}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        top = fullname.partition(".")[0]
        if top in self._already_imported:
            return None
        callers = self.callers(sys._getframe(1))
        if self.is_for_user(callers):
            self.on_import(top)
        if path is None:
            # The user's own folders come first for the user's code, and last for libraries.
            is_direct = bool(callers) and callers[0] in self.sources
            path = [*self._folders, *sys.path] if is_direct else [*sys.path, *self._folders]
        spec = PathFinder.find_spec(fullname, path)
        if (
            spec
            and isinstance(spec.loader, SourceFileLoader)
            and not is_installed(spec.loader.path)
        ):
            spec.loader = _FrozenLoader(fullname, spec.loader.path, self)
        return spec

    @staticmethod
    def callers(frame: FrameType | None) -> list[str]:
        """The files on the call stack, innermost first, without Python's import machinery."""
        files = []
        while frame:
            if not is_import_machinery(frame):
                files.append(frame.f_code.co_filename)
            frame = frame.f_back
        return files

    def is_for_user(self, callers: list[str]) -> bool:
        """Whether the user's code, and not ours, made the call, directly or through a library."""
        for file in callers:
            if file in self.sources:
                return True
            if file.startswith(OURS):
                return False
        return False

    def forget(self) -> None:
        """Remove the user's modules from this process."""
        for name in [*self.paths, *self._aliases.values()]:
            sys.modules.pop(name, None)


def freeze(source: bytes) -> str:
    """Source bytes as text that JSON can hold, whatever their encoding."""
    return source.decode("latin-1")


def thaw(frozen: str) -> bytes:
    return frozen.encode("latin-1")


class _FrozenLoader(SourceFileLoader):
    """Compiles the importer's copy of a file. It neither reads nor writes __pycache__."""

    def __init__(self, fullname: str, path: str, importer: UserImporter) -> None:
        super().__init__(fullname, path)
        self.importer = importer

    def get_code(self, fullname: str) -> CodeType:
        source = self.importer.source(self.path)
        parse(source, Path(self.path).name)  # gives a syntax error its file and line
        self.importer.paths[fullname] = self.path
        return compile(source, self.path, "exec", dont_inherit=True)
