"""Remember what was learnt from files, so that planning reads only those that have changed."""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.core.specs import digest


def remembered(root: Path, names: list[str], learn: Callable[[Path], Any], memo: Path) -> list[Any]:
    """`learn` of each file in `root`. Its answers must be plain JSON values."""
    stamps = (f"{name} {_stamp(root / name)}" for name in names)
    learners = (partial(learn, root / name) for name in names)
    return _answers(dict(zip(stamps, learners, strict=True)), memo)


def remembered_of_all(files: list[Path], learn: Callable[[], Any], memo: Path) -> Any:
    """One answer about several files, which is learnt again when any of them changes."""
    stamp = digest([f"{file} {_stamp(file)}" for file in files])
    return _answers({stamp: learn}, memo)[0]


def _stamp(file: Path) -> str:
    try:
        status = file.stat()
    except OSError as error:
        raise UserError(f"cannot read {file}: {error.strerror}") from error
    # An edit can keep a file's size and mtime, but never its ctime.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _answers(learners: dict[str, Callable[[], Any]], memo: Path) -> list[Any]:
    old = _recall(memo)
    new = {stamp: old[stamp] if stamp in old else learn() for stamp, learn in learners.items()}
    if new != old:
        with suppress(OSError):  # a memo only saves time, so a read-only folder does no harm
            write(memo, json.dumps({"checksum": digest(new), "files": new}).encode())
    return list(new.values())


def _recall(memo: Path) -> dict[str, Any]:
    """Nothing, if the memo is absent or damaged in any way."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(memo.read_bytes())
        if stored["checksum"] == digest(stored["files"]):
            return stored["files"]
    return {}
