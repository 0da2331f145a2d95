"""Decoded datasets and partitions, as the cache holds them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fedstudy.core.files import replacing, write

FORMAT = 1
ARRAYS = ("train_inputs", "train_labels", "test_inputs", "test_labels")


@dataclass(frozen=True)
class Dataset:
    """Images are (example, height, width, channel): uint8 for 0 to 255, or float32 as given."""

    train_inputs: np.ndarray
    train_labels: np.ndarray
    test_inputs: np.ndarray
    test_labels: np.ndarray
    classes: list[str]
    owners: np.ndarray | None = None  # the real client of each training example, from 0

    def save(self, index: Path) -> None:
        """Write the arrays beside `index`, and `index` last, as the sign that they are whole."""
        names = [*ARRAYS, *(["owners"] if self.owners is not None else [])]
        for name in names:
            with replacing(index.with_name(f"{name}.npy")) as file:
                np.save(file, np.ascontiguousarray(getattr(self, name)))
        write(
            index, json.dumps({"format": FORMAT, "classes": self.classes, "arrays": names}).encode()
        )

    @classmethod
    def open(cls, index: Path) -> Self:
        listed = json.loads(index.read_bytes())
        # Copy-on-write, since torch refuses read-only memory; jobs still share the pages.
        arrays = {n: np.load(index.with_name(f"{n}.npy"), mmap_mode="c") for n in listed["arrays"]}
        return cls(classes=listed["classes"], **arrays)


@dataclass(frozen=True)
class Partition:
    client: np.ndarray  # of each training example
    held_out: np.ndarray  # likewise
    counts: np.ndarray  # (client, class), with the holdout
    classes: np.ndarray

    def examples(self, *, held_out: bool) -> list[np.ndarray]:
        """The indices of each client's training examples, or of its holdout."""
        chosen = np.flatnonzero(self.held_out == held_out)
        owners = self.client[chosen]
        ends = np.cumsum(np.bincount(owners, minlength=len(self.counts)))
        return np.split(chosen[np.argsort(owners, kind="stable")], ends[:-1])

    def save(self, path: Path) -> None:
        with replacing(path) as file:
            np.savez_compressed(file, format=FORMAT, **vars(self))

    @classmethod
    def open(cls, path: Path) -> Self:
        with np.load(path) as file:
            return cls(**{name: file[name] for name in file if name != "format"})
