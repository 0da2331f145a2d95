"""The source that jobs will run: read once, so that what is hashed is what is run."""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from importlib import metadata
from pathlib import Path, PurePosixPath
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.locations import PACKAGE
from fedstudy.core.specs import Part, digest
from fedstudy.study.fields import PLUGIN

LIBRARIES = ("torch", "flwr", "numpy", "numba")


def library_versions() -> dict[str, str]:
    """Without the build, such as +cpu, which belongs with the hardware."""
    return {name: metadata.version(name).partition("+")[0] for name in LIBRARIES}


class Code:
    def __init__(self, study_folder: Path) -> None:
        self.study_folder = study_folder
        self.files = {
            f"fedstudy/{path.relative_to(PACKAGE).as_posix()}": path.read_bytes()
            for path in sorted(PACKAGE.rglob("*.py"))
            if path.relative_to(PACKAGE).parts[0] != "bundled"
        }
        self._digests: dict[str, str] = {}
        self._imported: dict[str, str] = {}

    def part(self, reference: str, arguments: dict[str, Any] | None = None) -> Part:
        """`reference` is module:name within fedstudy, or file.py:name for a plug-in."""
        module, _, name = reference.rpartition(":")
        plugin = PLUGIN.fullmatch(reference) is not None
        code = self.digest(module, plugin=plugin)
        module = PurePosixPath(module).name if plugin else module
        return Part(module=module, name=name, code=code, plugin=plugin, arguments=arguments or {})

    def digest(self, module: str, *, plugin: bool = False) -> str:
        """Of a module and all that it imports from beside it, without comments and docstrings."""
        if module not in self._digests:
            self._digests[module] = (
                self._add_plugin(self.study_folder / Path(module).expanduser())
                if plugin
                else _digest(_closure(module.replace(".", "/") + ".py", self.files.get))
            )
        return self._digests[module]

    def _add_plugin(self, path: Path) -> str:
        if not path.is_file():
            raise UserError(f"there is no file {path}; paths are relative to the study file")

        @cache
        def read(name: str) -> bytes | None:
            if name.startswith("fedstudy/"):  # a plug-in may build on a strategy of ours
                return self.files.get(name)
            local = path.parent / name
            return local.read_bytes() if local.is_file() else None

        sources = _closure(path.name, read)
        code = _digest(sources)
        self.files[f"plugins/{code}/{path.name}"] = sources[path.name]
        imported = {name for file, source in sources.items() for name in _parsed(file, source)[1]}
        for name in imported & sources.keys() - self.files.keys():
            meaning = _parsed(name, sources[name])[0]
            if self._imported.setdefault(name, meaning) != meaning:
                raise UserError(f"two plug-ins import different files called {name}; rename one")
            self.files[f"plugins/{code}/imported/{name}"] = sources[name]
        return code


def _closure(entry: str, read: Callable[[str], bytes | None]) -> dict[str, bytes]:
    sources: dict[str, bytes] = {}
    waiting = [entry]
    while waiting:
        name = waiting.pop()
        if name not in sources and (source := read(name)) is not None:
            sources[name] = source
            waiting += _parsed(name, source)[1]
    return sources


def _digest(sources: dict[str, bytes]) -> str:
    return digest({name: _parsed(name, source)[0] for name, source in sources.items()})


@cache
def _parsed(name: str, source: bytes) -> tuple[str, list[str]]:
    """The source without comments, docstrings or layout, and the files that it may import."""
    try:
        tree = ast.parse(source, name)
    except SyntaxError as error:
        raise UserError(f"{name}, line {error.lineno}: {error.msg}") from error
    imports: list[str] = []
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [line for line in body if not _is_docstring(line)]
        if isinstance(node, ast.Import | ast.ImportFrom):
            imports += _files_imported(node, name)
    return ast.unparse(tree), imports


def _is_docstring(line: ast.stmt) -> bool:
    return isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)


def _files_imported(node: ast.Import | ast.ImportFrom, importer: str) -> Iterator[str]:
    base = []
    if isinstance(node, ast.ImportFrom):
        base = importer.split("/")[: -node.level] + (node.module.split(".") if node.module else [])
    for alias in node.names:
        parts = base + alias.name.split(".")
        for length in range(1, len(parts) + 1):
            stem = "/".join(parts[:length])
            yield from (f"{stem}.py", f"{stem}/__init__.py")
