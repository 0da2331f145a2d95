"""A dataset given as one .npz file of arrays."""

import zlib
from collections.abc import Collection
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from fedstudy.core.errors import UserError
from fedstudy.data.readers.arrays import REQUIRED, from_arrays
from fedstudy.data.readers.options import MOST_BYTES, Options
from fedstudy.data.store import Dataset

HOW_TO_SAVE = f"Save the arrays {', '.join(REQUIRED)} with numpy.savez"
OTHER_KINDS = {".json": "leaf", ".csv": "table", ".tsv": "table", ".parquet": "table"}


def read(path: Path, ignore: Collection[str] = (), **keys: Any) -> Dataset:
    try:
        return from_arrays(_load(path, ignore), Options(**keys))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _load(path: Path, ignore: Collection[str]) -> dict[str, np.ndarray]:
    if path.is_dir():
        raise UserError("this is a folder. For image files, use 'kind: folder'")
    if path.suffix.lower() in OTHER_KINDS:
        kind = OTHER_KINDS[path.suffix.lower()]
        raise UserError(f"this is not an .npz file. Try 'kind: {kind}'. Or: {HOW_TO_SAVE}")
    try:
        # Not np.load, which takes any other file for a pickle and advises loading it unsafely.
        with path.open("rb") as stream, NpzFile(stream) as file:
            assert file.zip is not None
            if sum(entry.file_size for entry in file.zip.infolist()) > MOST_BYTES:
                raise UserError(f"unpacked, it passes the limit of {MOST_BYTES >> 30} GiB")
            return {name: _array(file, name) for name in file if name not in ignore}
    except (BadZipFile, EOFError, zlib.error) as error:
        raise UserError(f"this is not an .npz file, or it is damaged. {HOW_TO_SAVE}") from error
    except OSError as error:
        raise UserError(f"cannot read it: {error.strerror}") from error


def _array(file: NpzFile, name: str) -> np.ndarray:
    try:
        array = file[name]
    except ValueError as error:
        raise UserError(
            f"{name} is damaged or holds Python objects, and only plain arrays are read. "
            "Save names with .astype(str), and images of one size with numpy.stack"
        ) from error
    if not isinstance(array, np.ndarray):  # as in a zip of images, or a file from torch.save
        raise UserError(f"this is not an .npz file, since it holds {name}. {HOW_TO_SAVE}")
    return array
