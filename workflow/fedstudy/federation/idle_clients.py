"""Where clients' state waits between their rounds: in memory while it is small, then on disk."""

import os
import pickle
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from uuid import uuid4

from flwr.app import RecordDict

MOST_BYTES_IN_MEMORY = 16_000_000  # for all clients together


@dataclass(frozen=True)
class StateFile:
    """One client's state on disk. It is never changed, so checkpoints can share it."""

    name: str
    digest: str


class IdleClients(Mapping[int, RecordDict]):
    """The Context.state of each client that has any. Reading one gives a copy.

    Without a `folder`, all stay in memory. A pickle of this object names its files, but holds
    neither their content nor the folder, which may have moved by the time it is loaded.
    """

    def __init__(self) -> None:
        self.folder: Path | None = None
        self._kept: dict[int, bytes | StateFile] = {}
        self._bytes_in_memory = 0
        self._in_no_checkpoint: set[StateFile] = set()

    def __getitem__(self, client: int) -> RecordDict:
        kept = self._kept[client]
        return pickle.loads(kept if isinstance(kept, bytes) else self._path(kept).read_bytes())

    def __iter__(self) -> Iterator[int]:
        return iter(self._kept)

    def __len__(self) -> int:
        return len(self._kept)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"folder": None}

    def keep(self, client: int, state: RecordDict) -> None:
        old = self._kept.pop(client, None)
        if isinstance(old, bytes):
            self._bytes_in_memory -= len(old)
        if state:
            self._kept[client] = self._stored(pickle.dumps(state), old)
        if isinstance(old, StateFile) and old != self._kept.get(client):
            self._discard(old)

    def files_for_checkpoint(self) -> dict[str, str]:
        """Each file's digest, by name. The files are forced to disk, and no longer deleted here."""
        for file in self._in_no_checkpoint:
            with self._path(file).open("ab") as opened:
                os.fsync(opened.fileno())
        self._in_no_checkpoint.clear()
        return {f.name: f.digest for f in self._kept.values() if isinstance(f, StateFile)}

    def _stored(self, content: bytes, old: bytes | StateFile | None) -> bytes | StateFile:
        if not self.folder or self._bytes_in_memory + len(content) <= MOST_BYTES_IN_MEMORY:
            self._bytes_in_memory += len(content)
            return content
        file = StateFile(uuid4().hex, sha256(content).hexdigest())
        if isinstance(old, StateFile) and old.digest == file.digest:
            return old
        self.folder.mkdir(parents=True, exist_ok=True)
        self._path(file).write_bytes(content)
        self._in_no_checkpoint.add(file)
        return file

    def _discard(self, file: StateFile) -> None:
        if file in self._in_no_checkpoint:
            self._in_no_checkpoint.remove(file)
            self._path(file).unlink()

    def _path(self, file: StateFile) -> Path:
        assert self.folder is not None
        return self.folder / file.name
