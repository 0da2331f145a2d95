"""A run's state on disk. Its last checkpoint is its result.

A checkpoint is an .npz file, whose checksums reveal damage. It holds the model's arrays under
"model/", the run's record as JSON, and the pickled state of the server and the clients. Large
state of clients lies in files beside it, which it names, and is written only when it changes.
"""

import hashlib
import json
import pickle
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile

import cloudpickle
import numpy as np

from fedstudy.core.files import replacing
from fedstudy.planning.records import Record, parse_record

MODEL = "model/"
CLIENT_FILES = "client_files"
DAMAGE = (BadZipFile, EOFError, KeyError, ValueError, RuntimeError, OSError, zlib.error)


@dataclass(frozen=True)
class Checkpoint:
    """A run after some round. Opening one unpickles nothing; only `restore` does."""

    record: Record
    model: dict[str, np.ndarray]
    state: bytes
    client_files: dict[str, str]  # the SHA-256 digest of each, by name

    @classmethod
    def open(cls, path: Path) -> Self:
        with path.open("rb") as opened, np.load(opened) as file:
            arrays = dict(file)  # reading every member checks every checksum
        model = {n.removeprefix(MODEL): a for n, a in arrays.items() if n.startswith(MODEL)}
        record = parse_record(arrays["record"].tobytes())
        return cls(record, model, arrays["state"].tobytes(), _client_files(arrays))

    @property
    def rounds_done(self) -> int:
        return len(self.record["rounds"]) - 1

    @property
    def is_final(self) -> bool:
        return "final" in self.record

    def restore(self) -> Any:
        return pickle.loads(self.state)


def save(
    path: Path,
    record: Record,
    model: dict[str, np.ndarray],
    state: Any,
    client_files: dict[str, str],
) -> None:
    arrays: dict[str, Any] = {MODEL + name: array for name, array in model.items()}
    arrays["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    arrays["state"] = np.frombuffer(cloudpickle.dumps(state), np.uint8)
    arrays[CLIENT_FILES] = np.frombuffer(json.dumps(client_files).encode(), np.uint8)
    with replacing(path) as file:
        np.savez(file, **arrays)


def furthest(
    folder: Path, rounds: int, is_current: Callable[[Record], bool], clients: Path
) -> Checkpoint | None:
    """The sound checkpoint in `folder` that is furthest on without being past `rounds`.

    `clients` is the folder of the clients' files, which a finished run does without.
    """
    usable = []
    for path in sorted(folder.glob("*.npz")):
        try:
            checkpoint = Checkpoint.open(path)
            is_unfinished = checkpoint.rounds_done == rounds and not checkpoint.is_final
            if checkpoint.rounds_done < rounds or is_unfinished:
                _check_client_files(checkpoint, clients)
        except DAMAGE as error:
            print(f"ignoring the damaged checkpoint {path.name}: {error!r}", flush=True)
            continue
        if checkpoint.rounds_done <= rounds and is_current(checkpoint.record):
            usable.append(checkpoint)
    return max(usable, key=lambda found: (found.rounds_done, found.is_final), default=None)


def record_so_far(path: Path) -> Record | None:
    """The record in a checkpoint, if there is one. The model is left unread."""
    with suppress(*DAMAGE), path.open("rb") as opened, np.load(opened) as file:
        return parse_record(file["record"].tobytes())
    return None


def remove_unused_client_files(clients: Path) -> None:
    """Keep those that any checkpoint of the run names, whatever its number of rounds."""
    if not clients.exists():
        return
    named: set[str] = set()
    for path in clients.parent.rglob("*.npz"):
        with suppress(*DAMAGE), path.open("rb") as opened, np.load(opened) as file:
            named.update(_client_files(file))
    for path in clients.iterdir():
        if path.name not in named:
            path.unlink()


def _client_files(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    return json.loads(arrays[CLIENT_FILES].tobytes()) if CLIENT_FILES in arrays else {}


def _check_client_files(checkpoint: Checkpoint, clients: Path) -> None:
    for name, digest in checkpoint.client_files.items():
        with (clients / name).open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != digest:
                raise ValueError(f"{clients.name}/{name} has changed")
