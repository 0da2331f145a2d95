"""Report each file that this process opens or asks about, and each folder that it lists."""

import os
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

WRITTEN = "written"  # the kind of access by which a file or folder is made or replaced
Listener = Callable[[str, str], None]  # takes a kind of read or WRITTEN, and a path
listeners: list[Listener] = []  # the last one is told


@cache
def start_watching() -> None:
    """Only once a plug-in is loaded, since a hook costs time and can never be removed."""
    sys.addaudithook(_audit)
    # Python raises no audit event for these, on which `exists`, `is_file` and the like rest.
    for name in ("stat", "access"):
        setattr(os, name, _reporting(getattr(os, name)))


def _reporting(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def ask(path: Any, *arguments: Any, **options: Any) -> Any:
        if options.get("dir_fd") is None:
            _report("entry", path)
        return function(path, *arguments, **options)

    for supported in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if function in supported:  # shutil looks functions up in these
            supported.add(ask)
    return ask


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        _report(WRITTEN if _replaces_content(arguments[0], arguments[2]) else "file", arguments[0])
    elif event == "sqlite3.connect":
        _report("file", arguments[0])
    elif event in ("os.listdir", "os.scandir"):
        _report("folder", arguments[0] or ".")
    elif event == "os.mkdir" and not os.path.lexists(arguments[0]):
        _report(WRITTEN, arguments[0])


def _replaces_content(path: Any, flags: int) -> bool:
    """A file that is opened for both reading and writing, as by np.memmap, is still an input."""
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):
        return True
    return bool(flags & os.O_CREAT) and not isinstance(path, int) and not os.path.lexists(path)


def _report(kind: str, path: Any) -> None:
    if listeners and isinstance(path, str | bytes | os.PathLike):  # a number is an open file
        listeners[-1](kind, os.fsdecode(path))
