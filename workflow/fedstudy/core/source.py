"""Digests of Python source that change when its behaviour can, and at no other time."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.locations import PACKAGE
from fedstudy.core.specs import digest

LIBRARIES = ("torch", "flwr", "numpy", "numba")  # their versions are in every run's key
# These declare, load and store things. They compute none of a result's numbers.
OUTSIDE_KEYS = {"fedstudy"} | {
    f"fedstudy.core.{name}"
    for name in ("errors", "files", "locations", "plugins", "settings", "specs")
}
MESSAGE_CALLS = {"print", "warn", "debug", "info", "warning", "error", "critical", "log"}


def library_versions() -> dict[str, str]:
    return {name: package_version(name) for name in LIBRARIES}


def package_version(name: str) -> str:
    """The version without its build, such as +cpu, which belongs with the hardware."""
    return metadata.version(name).partition("+")[0]


@dataclass(frozen=True)
class Parsed:
    """What keys need to know about one Python file."""

    digest: str  # without comments, docstrings, layout and the wording of messages
    imports: frozenset[str]  # absolute names of the modules that it may import
    words: frozenset[str]  # the attribute names and strings in it


@cache
def parse(source: bytes, name: str) -> Parsed:
    try:
        tree = ast.parse(source, name)
    except SyntaxError as error:
        raise UserError(f"{name}, line {error.lineno}: {error.msg}") from error
    imports: set[str] = set()
    words: set[str] = set()
    for node in ast.walk(tree):
        _remove_prose(node)
        imports.update(_imported_by(node))
        if isinstance(node, ast.Attribute):
            words.add(node.attr)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            words.add(node.value)
    return Parsed(digest(_as_data(tree)), frozenset(imports), frozenset(words))


def _remove_prose(node: ast.AST) -> None:
    """Remove docstrings, imports for type checkers, and the wording of errors and log lines."""
    body = getattr(node, "body", None)
    if isinstance(body, list):
        body[:] = [statement for statement in body if not _is_never_run(statement)]
    match node:
        case ast.Raise(exc=ast.Call() as call):
            _remove_wording(call)
        case ast.Expr(value=ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)) as call):
            if name in MESSAGE_CALLS:
                _remove_wording(call)


def _is_never_run(statement: ast.AST) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant()) | ast.If(test=ast.Name(id="TYPE_CHECKING"), orelse=[]):
            return True
    return False


def _remove_wording(call: ast.Call) -> None:
    """Keep the expressions in a message, since evaluating one may have an effect."""
    pieces: list[ast.expr] = []
    for argument in call.args:
        pieces += argument.values if isinstance(argument, ast.JoinedStr) else [argument]
    call.args = [piece for piece in pieces if not _is_text(piece)]


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _as_data(node: Any) -> Any:
    """A syntax tree as lists and dictionaries that are the same in every version of Python.

    Versions differ in their optional fields and in how they cut up f-strings, so empty fields and
    empty pieces of f-strings are left out.
    """
    if isinstance(node, list):
        return [_as_data(item) for item in node]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        pieces = [piece for piece in node.values if getattr(piece, "value", None) != ""]
        return ["JoinedStr", _as_data(pieces)]
    if isinstance(node, ast.AST):
        fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
        return [type(node).__name__, {name: _as_data(value) for name, value in fields.items()}]
    return node


def _imported_by(node: ast.AST) -> Iterator[str]:
    """`from a.b import c` may import a, a.b and a.b.c."""
    if isinstance(node, ast.Import):
        names = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom) and not node.level:
        names = [f"{node.module}.{alias.name}" for alias in node.names]
    else:
        return
    for name in names:
        parts = name.split(".")
        yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


class PackageSource:
    """fedstudy's own files. They are read once, so that what is hashed is what jobs will run."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        for folder, inner, names in PACKAGE.walk():
            inner[:] = sorted(set(inner) - {"__pycache__", "bundled", "sample"})
            prefix = Path("fedstudy", folder.relative_to(PACKAGE)).as_posix()
            for name in sorted(names):
                if not name.startswith(".") and (folder / name).is_file():
                    self.files[f"{prefix}/{name}"] = (folder / name).read_bytes()
        self._closures: dict[str, dict[str, Parsed]] = {}

    def digest(self, module: str) -> str:
        """A digest of a module and of every module of ours that it imports, directly or not."""
        return digest({name: parsed.digest for name, parsed in self._closure(module).items()})

    def words(self, module: str) -> set[str]:
        """The attribute names and strings in the code that `digest` covers."""
        return {word for parsed in self._closure(module).values() for word in parsed.words}

    def file_of(self, module: str) -> str | None:
        stem = module.replace(".", "/")
        candidates = (f"{stem}.py", f"{stem}/__init__.py")
        return next((name for name in candidates if name in self.files), None)

    def _closure(self, module: str) -> dict[str, Parsed]:
        if module not in self._closures:
            found: dict[str, Parsed] = {}
            waiting = [module]
            while waiting:
                name = waiting.pop()
                file = self.file_of(name)
                if file and name not in found and name not in OUTSIDE_KEYS:
                    found[name] = parse(self.files[file], file)
                    waiting += found[name].imports
            self._closures[module] = found
        return self._closures[module]
