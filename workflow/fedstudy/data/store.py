"""Decoded datasets and partitions, as the cache holds them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from zipfile import BadZipFile, ZipFile

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.files import replacing, write
from fedstudy.core.forms import CLASSES, IMAGES, NEXT_TOKEN, REGRESSION, ROWS, TOKENS

DATASET_FORMAT = 2
PARTITION_FORMAT = 1
# Format 1 held only images, and named its arrays after them.
RENAMED_SINCE_FORMAT_1 = {"train_images": "train_inputs", "test_images": "test_inputs"}
NO_CLIENT = -1


@dataclass(frozen=True)
class Dataset:
    """A training set and a test set, with the real client of each example where that is known.

    Images are (example, height, width, channel): uint8 for 0 to 255, or float32 as given.
    Rows are (example, column) in float32, and tokens are (example, position) in int32.
    Labels are positions in `classes`, and owners are positions in `client_names`.
    A task without classes has targets, and its labels only group the examples for sharing them out:
    by ranges of a number, or all sequences as one.
    A test example that belongs to none of the training clients has the owner `NO_CLIENT`.
    """

    train_inputs: np.ndarray
    train_labels: np.ndarray
    test_inputs: np.ndarray
    test_labels: np.ndarray
    classes: list[str]
    owners: np.ndarray | None = None  # the real client of each training example
    test_owners: np.ndarray | None = None  # the real client of each test example
    client_names: list[str] | None = None
    # A number for each example, or a token for each position.
    train_targets: np.ndarray | None = None
    test_targets: np.ndarray | None = None
    vocabulary: int | None = None  # how many tokens there are
    columns: list[str] | None = None  # what each column of a table's rows holds
    # What filled in and standardised the rows, as (group, column). A group is a real client under
    # `standardize: client`, and the last group is always all clients together.
    column_means: np.ndarray | None = None
    column_scales: np.ndarray | None = None

    @property
    def input_kind(self) -> str:
        if self.train_inputs.ndim == 4:
            return IMAGES
        return TOKENS if self.vocabulary else ROWS

    @property
    def task(self) -> str:
        if self.train_targets is None:
            return CLASSES
        return REGRESSION if self.train_targets.ndim == 1 else NEXT_TOKEN

    @property
    def outputs(self) -> int:
        """How many scores a model gives for one answer."""
        sizes = {CLASSES: len(self.classes), REGRESSION: 1, NEXT_TOKEN: self.vocabulary or 0}
        return sizes[self.task]

    def targets(self, *, test: bool) -> np.ndarray:
        """What a model is to predict for the training set, or for the test set."""
        own = self.test_targets if test else self.train_targets
        labels = self.test_labels if test else self.train_labels
        return labels if own is None else own

    def save(self, index: Path) -> None:
        """Write the arrays beside `index`, and `index` last, as the sign that they are whole."""
        arrays = {name: part for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        for name, array in arrays.items():
            with replacing(index.with_name(f"{name}.npy")) as file:
                np.save(file, np.ascontiguousarray(array))
        listing = {
            "format": DATASET_FORMAT,
            "classes": self.classes,
            "client_names": self.client_names,
            "vocabulary": self.vocabulary,
            "columns": self.columns,
            "arrays": list(arrays),
        }
        write(index, json.dumps(listing).encode())

    @classmethod
    def open(cls, index: Path) -> Self:
        listing = json.loads(index.read_bytes())
        _refuse_later_format(index, listing["format"], DATASET_FORMAT)
        arrays = {}
        for name in listing["arrays"]:
            # Copy-on-write, since torch refuses read-only memory; jobs still share the pages.
            array = np.load(index.with_name(f"{name}.npy"), mmap_mode="c")
            arrays[RENAMED_SINCE_FORMAT_1.get(name, name)] = array
        client_names = listing.get("client_names")
        if client_names is None and "owners" in arrays:  # format 1 only numbered its clients
            client_names = [str(number) for number in range(arrays["owners"].max() + 1)]
        described = {name: listing.get(name) for name in ("classes", "vocabulary", "columns")}
        return cls(client_names=client_names, **described, **arrays)

    @classmethod
    def is_whole(cls, index: Path) -> bool:
        """Whether every file is there at its full size. Mapping a short file fails."""
        return _opens(cls.open, index)


@dataclass(frozen=True)
class Partition:
    """How a training set is shared among the clients of a run."""

    client: np.ndarray  # of each training example
    held_out: np.ndarray  # whether each training example is in its client's holdout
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
            np.savez_compressed(file, format=PARTITION_FORMAT, **vars(self))

    @classmethod
    def open(cls, path: Path) -> Self:
        with np.load(path) as file:
            _refuse_later_format(path, int(file["format"]), PARTITION_FORMAT)
            return cls(**{name: file[name] for name in file if name != "format"})

    @classmethod
    def is_whole(cls, path: Path) -> bool:
        """Whether the file is there at its full size. A zip file lists its contents at its end."""
        return _opens(lambda path: ZipFile(path).close(), path)


def _opens(open_file: Callable[[Path], object], path: Path) -> bool:
    try:
        open_file(path)
    except (OSError, EOFError, ValueError, KeyError, TypeError, BadZipFile):
        return False
    return True


def _refuse_later_format(path: Path, found: int, latest_known: int) -> None:
    if found > latest_known:
        raise UserError(
            f"{path} has format {found}, but this fedstudy reads formats up to {latest_known}. "
            "Upgrade fedstudy, or use another results_dir"
        )
