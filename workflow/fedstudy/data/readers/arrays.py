"""Make a dataset from named arrays, wherever they come from."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError, suggest
from fedstudy.data.readers.names import listed, number_classes, number_clients
from fedstudy.data.store import Dataset

REQUIRED = ("x_train", "y_train", "x_test", "y_test")
KNOWN = (*REQUIRED, "classes", "client_train", "client_test")
MEDMNIST_NAMES = {
    "train_images": "x_train",
    "train_labels": "y_train",
    "test_images": "x_test",
    "test_labels": "y_test",
    "val_images": "x_val",
    "val_labels": "y_val",
}
VALIDATION_AS_TEST = {"x_val": "x_test", "y_val": "y_test", "client_val": "client_test"}
# Dividing only one of the two sets by 255 makes them differ far more than this.
MOST_SCALE_RATIO = 20


def from_arrays(given: Mapping[str, Any]) -> Dataset:
    """Raises UserError for any array that would be misread or left unused."""
    arrays = _under_known_names({name: np.asarray(array) for name, array in given.items()})
    train = _images(arrays, "x_train")
    test = _images(arrays, "x_test")
    _require_alike(train, test)
    train_labels = _labels(arrays, "y_train", len(train))
    test_labels = _labels(arrays, "y_test", len(test))
    classes = number_classes(train_labels, test_labels)
    if {"-1", "0"} <= set(classes.names) and "-1" not in test_labels.astype(str):
        raise UserError(
            "y_train has the label -1 and y_test has not, so it seems to mark unlabelled "
            "examples. Remove them"
        )
    names = _class_names(arrays, classes.names)
    return _with_clients(Dataset(train, classes.train, test, classes.test, names), arrays)


def _under_known_names(given: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    arrays = dict(given)
    if "x_train" not in arrays:
        _rename(arrays, MEDMNIST_NAMES)
    if "x_test" not in arrays and "y_test" not in arrays:
        _rename(arrays, VALIDATION_AS_TEST)
    elif "val_images" in given and "x_train" not in given:
        # MedMNIST's published scores train on its training set alone, and so do we.
        arrays.pop("x_val", None)
        arrays.pop("y_val", None)
    if missing := [name for name in REQUIRED if name not in arrays]:
        raise UserError(f"it lacks {', '.join(missing)}; it holds {listed(list(given), 12)}")
    if unused := [name for name in arrays if name not in KNOWN]:
        if unused[0] in VALIDATION_AS_TEST:
            advice = "Tuning uses each client's holdout, so join them to the training arrays"
        else:
            advice = suggest(unused[0], KNOWN)
        raise UserError(
            f"{', '.join(unused)} would not be used. {advice}. To leave them out of an npz "
            f"file, add 'ignore: [{', '.join(unused)}]'"
        )
    return arrays


def _rename(arrays: dict[str, np.ndarray], new_names: dict[str, str]) -> None:
    for old, new in new_names.items():
        if old in arrays and new not in arrays:
            arrays[new] = arrays.pop(old)


def _images(arrays: dict[str, np.ndarray], name: str) -> np.ndarray:
    images = arrays[name]
    if images.ndim not in (3, 4) or images.size == 0 or images.dtype.kind not in "uif":
        raise UserError(
            f"{name} must hold numbers shaped (example, height, width[, channel]), "
            f"not {images.dtype} shaped {images.shape}"
        )
    if images.ndim == 3:
        images = images[..., None]
    if images.shape[1] in (1, 3) and images.shape[3] > 4:  # torch's order
        images = images.transpose(0, 2, 3, 1)
    elif images.shape[1] in (2, 4) and images.shape[2] == images.shape[3] > 4:
        raise UserError(
            f"{name} is shaped {images.shape}, so it seems to have its channels second. "
            "Put them last, with .transpose(0, 2, 3, 1)"
        )
    if images.dtype.kind == "f":
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite
            images = images.astype(np.float32, copy=False)
        if not np.isfinite(images).all():
            raise UserError(f"{name} holds NaN or infinity")
        return images
    if images.min() < 0 or images.max() > 255:
        raise UserError(f"{name} holds whole numbers outside 0 to 255; save them as floats")
    return images.astype(np.uint8, copy=False)


def _require_alike(train: np.ndarray, test: np.ndarray) -> None:
    if train.shape[1:] != test.shape[1:] or train.dtype != test.dtype:
        raise UserError(
            "x_train and x_test must hold images of one shape and type, not "
            f"{train.shape[1:]} {train.dtype} and {test.shape[1:]} {test.dtype}"
        )
    smaller, larger = sorted(np.abs(images).mean(dtype=np.float64) for images in (train, test))
    if larger > MOST_SCALE_RATIO * smaller:
        raise UserError(
            f"x_train runs from {train.min():g} to {train.max():g}, but x_test from "
            f"{test.min():g} to {test.max():g}. Scale both in the same way"
        )


def _labels(arrays: dict[str, np.ndarray], name: str, length: int) -> np.ndarray:
    labels = arrays[name]
    if labels.ndim != 2 or len(labels) != length or labels.shape[1] == 1:
        return _column(arrays, name, length)
    if arrays["y_train"].shape[1:] != arrays["y_test"].shape[1:]:
        raise UserError("y_train and y_test must both be one-hot and equally wide, or neither")
    is_one_hot = ((labels == 1).sum(axis=1) == 1) & ((labels != 0).sum(axis=1) == 1)
    if not is_one_hot.all():
        raise UserError(
            f"{name} has {labels.shape[1]} columns, but row {is_one_hot.argmin()} is not one-hot. "
            "Each example needs exactly one class"
        )
    return labels.argmax(axis=1)


def _column(arrays: dict[str, np.ndarray], name: str, length: int) -> np.ndarray:
    column = arrays[name]
    if column.shape not in ((length,), (length, 1)):
        raise UserError(
            f"{name} must hold one value for each of {length} images, not {column.shape}"
        )
    if column.dtype.kind == "f":
        if not np.isfinite(column).all() or (column % 1).any():
            raise UserError(f"{name} must hold whole numbers or names")
        column = column.astype(np.int64)
    return _decoded(column.ravel(), name)


def _decoded(values: np.ndarray, name: str) -> np.ndarray:
    """Bytes and Python objects as text, and anything else as it is."""
    if values.dtype.kind == "S":
        try:
            return np.char.decode(values, "utf-8")
        except UnicodeError as error:
            raise UserError(f"{name} holds bytes that are not UTF-8 text") from error
    if values.dtype.kind == "O":
        return values.astype(str)
    return values


def _class_names(arrays: dict[str, np.ndarray], labels: list[str]) -> list[str]:
    if "classes" not in arrays:
        return labels
    names = [str(name) for name in _decoded(arrays["classes"].ravel(), "classes")]
    if len(names) != len(labels):
        raise UserError(f"classes names {len(names)} classes, but the labels have {len(labels)}")
    labels_are_text = arrays["y_train"].dtype.kind in "USO"
    if labels_are_text and set(names) == set(labels):
        return labels  # the same names in another order, which would mislabel every class
    return names


def _with_clients(dataset: Dataset, arrays: dict[str, np.ndarray]) -> Dataset:
    if "client_train" not in arrays:
        if "client_test" in arrays:
            raise UserError("it has client_test but no client_train")
        return dataset
    train = _column(arrays, "client_train", len(dataset.train_labels))
    has_test_clients = "client_test" in arrays
    test = train[:0]
    if has_test_clients:
        test = _column(arrays, "client_test", len(dataset.test_labels))
    clients = number_clients(train, test)
    return replace(
        dataset,
        owners=clients.train,
        test_owners=clients.test if has_test_clients else None,
        client_names=clients.names,
    )
