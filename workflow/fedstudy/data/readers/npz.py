"""A dataset given as one .npz file of arrays."""

from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError  # noqa: N812

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.store import Dataset

REQUIRED = ("x_train", "y_train", "x_test", "y_test")


def read(path: Path) -> Dataset:
    try:
        with np.load(path) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError, BadZipFile, ZlibError) as error:
        raise UserError(f"{path} is not an .npz file of plain arrays: {error}") from error
    try:
        return _dataset(arrays)
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error


def _dataset(arrays: dict[str, np.ndarray]) -> Dataset:
    if missing := [name for name in REQUIRED if name not in arrays]:
        raise ValueError(f"it lacks {', '.join(missing)}; it holds {', '.join(arrays)}")
    train, test = _images(arrays, "x_train"), _images(arrays, "x_test")
    if (train.shape[1:], train.dtype) != (test.shape[1:], test.dtype):
        raise ValueError("x_train and x_test must hold images of one shape and type")
    y_train, y_test = _column(arrays, "y_train", len(train)), _column(arrays, "y_test", len(test))
    values, labels = np.unique(np.concatenate([y_train, y_test]), return_inverse=True)
    classes = [str(name) for name in arrays.get("classes", values)]
    if len(classes) != len(values):
        raise ValueError(f"classes names {len(classes)} classes, but the labels have {len(values)}")
    owners = None
    if "client_train" in arrays:
        owners = np.unique(_column(arrays, "client_train", len(train)), return_inverse=True)[1]
    return Dataset(train, labels[: len(train)], test, labels[len(train) :], classes, owners)


def _images(arrays: dict[str, np.ndarray], name: str) -> np.ndarray:
    images = arrays[name]
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim != 4 or images.size == 0 or images.dtype.kind not in "uif":
        raise ValueError(f"{name} must hold numbers shaped (example, height, width[, channel])")
    if images.shape[1] in (1, 3) and images.shape[3] > 4:  # torch's order
        images = images.transpose(0, 2, 3, 1)
    if images.dtype.kind == "f":
        if not np.isfinite(images).all():
            raise ValueError(f"{name} holds NaN or infinity")
        return images.astype(np.float32, copy=False)
    if images.min() < 0 or images.max() > 255:
        raise ValueError(f"{name} holds whole numbers outside 0 to 255; save them as floats")
    return images.astype(np.uint8, copy=False)


def _column(arrays: dict[str, np.ndarray], name: str, length: int) -> np.ndarray:
    column = arrays[name]
    if column.shape not in ((length,), (length, 1)):
        raise ValueError(
            f"{name} must hold one value for each of {length} images, not {column.shape}"
        )
    if column.dtype.kind == "f":
        if not np.isfinite(column).all() or (column % 1).any():
            raise ValueError(f"{name} must hold whole numbers or names")
        column = column.astype(np.int64)
    return column.ravel().astype(str) if column.dtype.kind == "S" else column.ravel()
