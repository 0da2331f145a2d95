"""Make a dataset from named arrays, wherever they come from."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.forms import IMAGES, NEXT_TOKEN, REGRESSION, ROWS, TOKENS
from fedstudy.data.readers import labels
from fedstudy.data.readers.holding_out import held_out, refuse_test_share
from fedstudy.data.readers.image_arrays import as_images, require_alike
from fedstudy.data.readers.names import listed
from fedstudy.data.readers.options import Options
from fedstudy.data.readers.rows import Column, with_rows
from fedstudy.data.readers.tokens import as_tokens, vocabulary_of, with_next_tokens
from fedstudy.data.store import Dataset

Arrays = dict[str, np.ndarray]
SPLITS = ("train", "test")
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
WITHOUT_SPLIT = {"x": "x_train", "y": "y_train", "client": "client_train"}


def from_arrays(
    given: Mapping[str, Any], options: Options | None = None, classes: list[str] | None = None
) -> Dataset:
    """Raises UserError for any array that would be misread or left unused.

    With `classes`, the labels are positions in it, and need not all occur.
    """
    options = options or Options()
    arrays = {name: np.asarray(array) for name, array in given.items()}
    arrays = _under_known_names(arrays, needs_labels=options.task != NEXT_TOKEN)
    kind = _input_kind(arrays["x_train"], options)
    check = {IMAGES: as_images, ROWS: _as_rows, TOKENS: as_tokens}[kind]
    arrays |= {name: check(arrays[name], name) for name in ("x_train", "x_test") if name in arrays}
    if "x_test" in arrays:
        refuse_test_share(options)
    else:
        arrays = _with_test_set(arrays, options)

    if options.task == NEXT_TOKEN:
        for split in SPLITS:
            x, y = f"x_{split}", f"y_{split}"
            arrays[x], arrays[y] = with_next_tokens(arrays[x], arrays.get(y), y, options.padding)
    dataset = _with_clients(_labelled(arrays, options.task, classes), arrays)
    return _with_inputs(dataset, arrays["x_train"], arrays["x_test"], kind, options)


def _under_known_names(given: Arrays, *, needs_labels: bool) -> Arrays:
    arrays = dict(given)
    if "x_train" not in arrays:
        _rename(arrays, MEDMNIST_NAMES | WITHOUT_SPLIT)
    if "x_test" not in arrays and "y_test" not in arrays:
        _rename(arrays, VALIDATION_AS_TEST)
    elif "val_images" in given and "x_train" not in given:
        # MedMNIST's published scores train on its training set alone, and so do we.
        arrays.pop("x_val", None)
        arrays.pop("y_val", None)
    splits = SPLITS if any(name.endswith("_test") for name in arrays) else SPLITS[:1]
    needed = [f"{part}_{split}" for split in splits for part in ("xy" if needs_labels else "x")]
    if missing := [name for name in needed if name not in arrays]:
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


def _rename(arrays: Arrays, new_names: dict[str, str]) -> None:
    for old, new in new_names.items():
        if old in arrays and new not in arrays:
            arrays[new] = arrays.pop(old)


def _input_kind(inputs: np.ndarray, options: Options) -> str:
    kind = options.inputs
    if options.task == NEXT_TOKEN:
        kind = TOKENS
    elif not kind and inputs.ndim != 2:
        kind = IMAGES
    elif not kind:
        kind = options.whole_numbers if inputs.dtype.kind in "iu" else ROWS
    if not kind:
        raise UserError(
            f"x_train holds whole numbers shaped {inputs.shape}, which could be measurements or "
            "tokens. Add 'inputs: rows' or 'inputs: tokens'. Images need a height and a width"
        )
    only_for = {"standardize": ROWS, "vocabulary": TOKENS, "padding": TOKENS}
    for key, own_kind in only_for.items():
        if getattr(options, key) is not None and kind != own_kind:
            raise UserError(f"'{key}' is for {own_kind}, but the inputs are {kind}. Remove it")
    return kind


def _as_rows(rows: np.ndarray, name: str) -> np.ndarray:
    if rows.ndim != 2 or rows.size == 0 or rows.dtype.kind not in "buif":
        raise UserError(
            f"as rows, {name} must hold numbers shaped (example, column), not {rows.dtype} shaped "
            f"{rows.shape}. For columns of text, use 'kind: table'"
        )
    if np.isinf(rows).any():
        raise UserError(f"{name} holds infinity. Mark a missing value with NaN")
    return rows


def _with_test_set(arrays: Arrays, options: Options) -> Arrays:
    count = len(arrays["x_train"])
    parts = [part for part in ("x", "y", "client") if f"{part}_train" in arrays]
    for name in (f"{part}_train" for part in parts):
        if arrays[name].shape[:1] != (count,):
            raise UserError(f"{name} must be as long as x_train, not shaped {arrays[name].shape}")
    groupings = [_whole_or_text(arrays, "client_train")] if "client" in parts else []
    if options.task not in (REGRESSION, NEXT_TOKEN):
        groupings.append(_class_labels(arrays, "y_train"))
    is_test = held_out(count, groupings, options)
    split = dict(arrays)
    for part in parts:
        whole = arrays[f"{part}_train"]
        split |= {f"{part}_train": whole[~is_test], f"{part}_test": whole[is_test]}
    return split


def _with_inputs(
    dataset: Dataset, train: np.ndarray, test: np.ndarray, kind: str, options: Options
) -> Dataset:
    if kind == IMAGES:
        require_alike(train, test)
    elif train.shape[1] != test.shape[1]:
        raise UserError(f"x_train is {train.shape[1]} wide, but x_test is {test.shape[1]}")
    if kind == ROWS:
        columns = map(Column, train.T, test.T)
        return with_rows(dataset, columns, train.shape[1], options.standardize)
    dataset = replace(dataset, train_inputs=train, test_inputs=test)
    if kind == IMAGES:
        return dataset
    tokens = [train, test]
    if options.task == NEXT_TOKEN:
        tokens += [dataset.targets(test=False), dataset.targets(test=True)]
    return replace(dataset, vocabulary=vocabulary_of(tokens, options))


def _labelled(arrays: Arrays, task: str | None, classes: list[str] | None) -> Dataset:
    if task == NEXT_TOKEN:
        return labels.of_next_tokens(arrays["y_train"], arrays["y_test"])
    if task == REGRESSION:
        return labels.of_numbers(_numbers(arrays, "y_train"), _numbers(arrays, "y_test"))
    widths = {math.prod(arrays[name].shape[1:]) for name in ("y_train", "y_test")}
    if len(widths) > 1:
        raise UserError("y_train and y_test must both be one-hot and equally wide, or neither")
    train, test = _class_labels(arrays, "y_train"), _class_labels(arrays, "y_test")
    if classes:
        return Dataset(labels.NO_INPUTS, train, labels.NO_INPUTS, test, classes)
    dataset = labels.of_classes(train, test)
    if {"-1", "0"} <= set(dataset.classes) and "-1" not in test.astype(str):
        raise UserError(
            "y_train has the label -1 and y_test has not, so it seems to mark unlabelled "
            "examples. Remove them"
        )
    return replace(dataset, classes=_class_names(arrays, dataset.classes))


def _class_labels(arrays: Arrays, name: str) -> np.ndarray:
    given = arrays[name]
    if given.ndim != 2 or len(given) != _length(arrays, name) or given.shape[1] == 1:
        return _whole_or_text(arrays, name)
    is_one_hot = ((given == 1).sum(axis=1) == 1) & ((given != 0).sum(axis=1) == 1)
    if not is_one_hot.all():
        raise UserError(
            f"{name} has {given.shape[1]} columns, but row {is_one_hot.argmin()} is not one-hot. "
            "Each example needs exactly one class. For a token at each position, add "
            "'task: next-token'"
        )
    return given.argmax(axis=1)


def _length(arrays: Arrays, name: str) -> int:
    """How many examples the set has to which this array belongs."""
    return len(arrays[f"x_{name.partition('_')[2]}"])


def _column(arrays: Arrays, name: str) -> np.ndarray:
    column, length = arrays[name], _length(arrays, name)
    if column.shape not in ((length,), (length, 1)):
        raise UserError(
            f"{name} must hold one value for each of {length} examples, not {column.shape}"
        )
    return column.ravel()


def _numbers(arrays: Arrays, name: str) -> np.ndarray:
    column = _column(arrays, name)
    if column.dtype.kind not in "uif" or not np.isfinite(column).all():
        raise UserError(f"for regression, {name} must hold a finite number for each example")
    return column


def _whole_or_text(arrays: Arrays, name: str) -> np.ndarray:
    column = _column(arrays, name)
    if column.dtype.kind == "f":
        if not np.isfinite(column).all() or (column % 1).any():
            advice = ". To predict a number, add 'task: regression'" if name[0] == "y" else ""
            raise UserError(f"{name} must hold whole numbers or names{advice}")
        column = column.astype(np.int64)
    return _decoded(column, name)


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


def _class_names(arrays: Arrays, found: list[str]) -> list[str]:
    if "classes" not in arrays:
        return found
    names = [str(name) for name in _decoded(arrays["classes"].ravel(), "classes")]
    if len(names) != len(found):
        raise UserError(f"classes names {len(names)} classes, but the labels have {len(found)}")
    labels_are_text = arrays["y_train"].dtype.kind in "USO"
    if labels_are_text and set(names) == set(found):
        return found  # the same names in another order, which would mislabel every class
    return names


def _with_clients(dataset: Dataset, arrays: Arrays) -> Dataset:
    if "client_train" not in arrays:
        if "client_test" in arrays:
            raise UserError("it has client_test but no client_train")
        return dataset
    test = _whole_or_text(arrays, "client_test") if "client_test" in arrays else None
    return labels.with_clients(dataset, _whole_or_text(arrays, "client_train"), test)
