"""A run's state on disk. Its last checkpoint is its result.

A checkpoint is an .npz file, whose checksums reveal damage. It holds the model's arrays under
"model/", the run's record as JSON, and the pickled state of the server and the clients.
"""

import json
import pickle
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import cloudpickle
import numpy as np

from fedstudy.core.files import replacing
from fedstudy.planning.records import Record, parse_record

MODEL = "model/"
DAMAGE = (BadZipFile, EOFError, KeyError, ValueError, RuntimeError, OSError, zlib.error)


@dataclass(frozen=True)
class Checkpoint:
    """A run after some round. Opening one unpickles nothing; only `restore` does."""

    record: Record
    model: dict[str, np.ndarray]
    state: bytes

    @classmethod
    def open(cls, path: Path) -> Self:
        with path.open("rb") as opened, np.load(opened) as file:
            arrays = dict(file)  # reading every member checks every checksum
        model = {n.removeprefix(MODEL): a for n, a in arrays.items() if n.startswith(MODEL)}
        return cls(parse_record(arrays["record"].tobytes()), model, arrays["state"].tobytes())

    @property
    def rounds_done(self) -> int:
        return len(self.record["rounds"]) - 1

    @property
    def is_final(self) -> bool:
        return "final" in self.record

    def restore(self) -> Any:
        return pickle.loads(self.state)


def save(path: Path, record: Record, model: dict[str, np.ndarray], state: Any) -> None:
    arrays: dict[str, Any] = {MODEL + name: array for name, array in model.items()}
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    arrays["state"] = np.frombuffer(cloudpickle.dumps(state), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def furthest(folder: Path, rounds: int, is_current: Callable[[Record], bool]) -> Checkpoint | None:
    """The sound checkpoint in `folder` that is furthest on without being past `rounds`."""
    usable = []
    for path in sorted(folder.glob("*.npz")):
        try:
            checkpoint = Checkpoint.open(path)
        except DAMAGE as error:
            print(f"ignoring the damaged checkpoint {path.name}: {error!r}", flush=True)
            continue
        if checkpoint.rounds_done <= rounds and is_current(checkpoint.record):
            usable.append(checkpoint)
    return max(usable, key=lambda found: (found.rounds_done, found.is_final), default=None)
