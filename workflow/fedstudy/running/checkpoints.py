"""A run's state on disk. Its last checkpoint is its result.

A checkpoint is an .npz file, whose checksums reveal damage. It holds the model's arrays under
"model/", the run's record as JSON, and the pickled server and client states.
"""

import json
import pickle
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import cloudpickle
import numpy as np

from fedstudy.core.files import replacing

FORMAT = 1
DAMAGE = (
    BadZipFile,
    EOFError,
    KeyError,
    ValueError,
    NotImplementedError,
    RuntimeError,
    OSError,
    zlib.error,
)


@dataclass(frozen=True)
class Checkpoint:
    record: dict[str, Any]
    state: bytes

    @property
    def rounds_done(self) -> int:
        return len(self.record["rounds"]) - 1

    def restore(self) -> Any:
        return pickle.loads(self.state)


def save(path: Path, record: dict[str, Any], model: dict[str, np.ndarray], state: Any) -> None:
    arrays: dict[str, Any] = {f"model/{name}": array for name, array in model.items()}
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    arrays["state"] = np.frombuffer(cloudpickle.dumps(state), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def furthest(folder: Path, rounds: int) -> Checkpoint | None:
    """The sound checkpoint in `folder` that is furthest on without being past `rounds`."""
    usable = []
    for path in sorted(folder.glob("*.npz")):
        try:
            with path.open("rb") as opened, np.load(opened) as file:
                arrays = dict(file)  # reading every member checks every checksum
            checkpoint = Checkpoint(
                json.loads(arrays["record"].tobytes()), arrays["state"].tobytes()
            )
        except DAMAGE as error:
            print(f"ignoring the damaged checkpoint {path.name}: {error!r}", flush=True)
            continue
        if checkpoint.rounds_done <= rounds:
            usable.append(checkpoint)
    return max(usable, key=lambda found: (found.rounds_done, "final" in found.record), default=None)
