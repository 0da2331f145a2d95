"""Remember what was learnt from files, so that planning reads only those that have changed."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedstudy.core.errors import UserError
from fedstudy.core.files import write
from fedstudy.core.specs import digest


def remembered(root: Path, names: list[str], learn: Callable[[Path], Any], memo: Path) -> list[Any]:
    """`learn` of each file in `root`. Its answers must be plain JSON values."""
    old = _recall(memo)
    new = {}
    for name in names:
        try:
            status = (root / name).stat()
        except OSError as error:
            raise UserError(f"cannot read {root / name}: {error.strerror}") from error
        # An edit can keep a file's size and mtime, but never its ctime.
        stamp = f"{name} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        new[stamp] = old[stamp] if stamp in old else learn(root / name)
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
