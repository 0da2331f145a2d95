"""Writes and locks that a kill at any moment leaves in order."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from fedstudy.core.errors import UserError

PARTIAL = ".partial"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole.

    Unless it need not be `durable`, it is first forced to disk, so that it survives a power cut.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, content: bytes, *, durable: bool = True) -> None:
    with replacing(path, durable=durable) as file:
        file.write(content)


def nearest_existing(path: Path) -> Path:
    """The path itself, or else the folder in which it would begin to be made."""
    return next(one for one in (path, *path.absolute().parents) if one.exists())


def link(path: Path, target: Path) -> None:
    """Make `path` a relative link to `target`, with its time, unless it is one already."""
    relative = Path(os.path.relpath(target.parent.resolve() / target.name, path.parent.resolve()))
    modified = target.stat().st_mtime_ns
    if path.is_symlink() and path.readlink() == relative and path.lstat().st_mtime_ns >= modified:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid4().hex}{PARTIAL}")
    partial.symlink_to(relative)
    os.utime(partial, ns=(modified, modified), follow_symlinks=False)
    partial.replace(path)


def lock(path: Path, *, wait: bool, shared: bool = False) -> BinaryIO:
    """Hold `path` until the returned file closes or the process dies. Many can hold it `shared`.

    Raises BlockingIOError if another process holds it and `wait` is false. This is a POSIX record
    lock, since on GPFS `flock` holds only within one node. It keeps out other processes alone.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    try:
        fcntl.lockf(file, kind if wait else kind | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if isinstance(error, BlockingIOError | PermissionError):  # POSIX allows either
            raise BlockingIOError(f"{path} is locked") from error
        raise UserError(
            f"cannot lock {path} ({error.strerror}). Put results_dir on a file system that has "
            "POSIX locks; Lustre needs its 'flock' mount option."
        ) from error
    return file


def is_locked(path: Path) -> bool:
    """Whether another process holds `path` for itself alone. Asking takes no lock.

    Never ask about a lock that this process holds: closing the file here would release it.
    """
    if not path.exists():
        return False
    with path.open("rb") as file:
        try:
            os.lockf(file.fileno(), os.F_TEST, 0)
        except (BlockingIOError, PermissionError):
            return True
    return False
