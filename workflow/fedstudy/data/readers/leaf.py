"""LEAF's JSON files (Caldas et al., 2018), with their users as clients."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.forms import IMAGES, NEXT_TOKEN, TOKENS
from fedstudy.data.readers.arrays import Arrays, from_arrays
from fedstudy.data.readers.options import Options
from fedstudy.data.store import Dataset

MOST_FILE_BYTES = 2 * 2**30  # a file is parsed whole, which takes several times its size
FEMNIST_PIXELS = 28 * 28
IMAGE_FILES = (".jpg", ".jpeg", ".png")
OTHER_DATA = "Read this data with a function of your own, as 'kind: file.py:name'"


def list_files(path: Path) -> dict[str, list[Path]]:
    """The JSON files of each split."""
    if path.is_file():
        return {"train": [path]}
    is_leafs_own_layout = (path / "data" / "train").is_dir()
    root = path / "data" if is_leafs_own_layout else path
    splits = {split: _json_files(root / split) for split in ("train", "test")}
    if not splits["train"]:
        files = _json_files(root)
        tests = [file for file in files if "test" in file.stem.lower()]
        splits = {"train": [file for file in files if file not in tests], "test": tests}
    if not splits["train"]:
        raise UserError(f"{path} has no JSON files to train on, in itself or in train/")
    return {split: files for split, files in splits.items() if files}


def _json_files(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob("*.json") if not file.name.startswith("."))


def read(path: Path, **keys: Any) -> Dataset:
    options = Options(**keys)
    arrays: Arrays = {}
    for split, files in list_files(path).items():
        arrays |= {f"{part}_{split}": array for part, array in _read_split(files).items()}
    try:
        if arrays["x_train"].dtype.kind == "U":
            return _from_text(arrays, options)
        return from_arrays(_with_images(arrays, options), options)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _read_split(files: list[Path]) -> Arrays:
    users = [user for file in files for user in _users(file)]
    if len({user["x"].shape[1:] for user in users}) != 1:
        raise UserError(f"{files[0].parent} needs examples that all have one size. {OTHER_DATA}")
    return {part: np.concatenate([user[part] for user in users]) for part in ("x", "y", "client")}


def _users(file: Path) -> Iterator[Arrays]:
    """The examples of each user who has any."""
    if file.stat().st_size > MOST_FILE_BYTES:
        raise UserError(
            f"{file} is over the limit of {MOST_FILE_BYTES >> 30} GiB. Split it by user"
        )
    try:
        content = json.loads(file.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise UserError(f"cannot read {file} as JSON: {error}") from error
    try:
        users = {name: (own["x"], own["y"]) for name, own in content["user_data"].items()}
        lengths = {name: (len(x), len(y)) for name, (x, y) in users.items()}
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(
            f"{file} is not in LEAF's format, which has 'user_data' with an 'x' and a 'y' for "
            "each user"
        ) from error
    for name, (inputs, labels) in lengths.items():
        if inputs != labels:
            raise UserError(f"{file}: the user '{name}' has {inputs} inputs but {labels} labels")
        if inputs:
            yield _user(*users[name], name, file)


def _user(x: list[Any], y: list[Any], name: str, file: Path) -> Arrays:
    problem = f"{file}: the examples of '{name}' are neither numbers of one shape nor plain text"
    try:
        inputs, labels = np.array(x), np.array(y)
    except ValueError as error:
        raise UserError(f"{problem}. {OTHER_DATA}") from error
    is_text = inputs.dtype.kind == "U" and inputs.ndim == 1
    if not (is_text or inputs.dtype.kind in "iuf") or labels.dtype.kind == "O":
        raise UserError(f"{problem}. {OTHER_DATA}")
    if is_text and x[0].lower().endswith(IMAGE_FILES):
        raise UserError(f"{file} only names image files, such as {x[0]}. {OTHER_DATA}")
    if inputs.dtype.kind == "f":
        inputs = inputs.astype(np.float32)
    return {"x": inputs, "y": labels, "client": np.full(len(inputs), name)}


def _with_images(arrays: Arrays, options: Options) -> Arrays:
    """LEAF lists an image's pixels flat. Without `inputs`, only FEMNIST's size is taken for one."""
    inputs = arrays["x_train"]
    if inputs.ndim != 2:
        return arrays
    is_femnist = inputs.shape[1] == FEMNIST_PIXELS and inputs.dtype.kind == "f"
    are_images = options.inputs == IMAGES if options.inputs else is_femnist
    if not are_images:
        return arrays
    side = math.isqrt(inputs.shape[1])
    flat = {name: array for name, array in arrays.items() if name.startswith("x_")}
    if any(array.shape[1:] != (side * side,) for array in flat.values()):
        raise UserError(f"examples of {inputs.shape[1]} values are not all square images")
    return arrays | {name: array.reshape(-1, side, side) for name, array in flat.items()}


def _from_text(arrays: Arrays, options: Options) -> Dataset:
    """Each character is a token. Labels that are single characters are tokens too."""
    texts = [name for name in arrays if name.startswith("x_")]
    lengths = np.concatenate([np.strings.str_len(arrays[name]) for name in texts])
    if lengths.min() != lengths.max():
        raise UserError(f"the texts differ in length. {OTHER_DATA}")
    are_characters = arrays["y_train"].dtype == "U1"
    if are_characters:
        texts += [name for name in arrays if name.startswith("y_")]
    elif options.task == NEXT_TOKEN:
        raise UserError("for 'task: next-token', each label must be the text's next character")
    # NumPy stores text as one 32-bit code point for each character.
    points = {name: arrays[name][:, None].view(np.int32) for name in texts}
    alphabet = np.unique(np.concatenate([np.unique_values(array) for array in points.values()]))
    token_of = np.zeros(alphabet[-1] + 1, np.int32)
    token_of[alphabet] = np.arange(len(alphabet))
    tokens = {name: token_of[array] for name, array in points.items()}
    tokens |= {name: array.astype(np.int64) for name, array in tokens.items() if name[0] == "y"}
    classes = [chr(point) for point in alphabet] if are_characters else None
    options = replace(options, inputs=TOKENS, vocabulary=options.vocabulary or len(alphabet))
    return from_arrays(arrays | tokens, options, classes)
