"""Turn what a dataset plug-in returns into named arrays."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from fedstudy.core.errors import UserError
from fedstudy.data.readers.options import MOST_BYTES

SPLITS = {"train": "train", "test": "test", "val": "val", "validation": "val"}
LABEL_KEYS = ("y", "label", "labels", "target")
FORMS = (
    "a dictionary with x_train, y_train, x_test and y_test; a torch dataset of (input, label) or "
    "(input, label, client); or a pair of those datasets, for training and testing"
)


def as_arrays(returned: Any) -> dict[str, Any]:
    """The arrays under the names that an npz file would have."""
    if isinstance(returned, Mapping) and "train" not in returned:
        return dict(returned)
    if isinstance(returned, Mapping):
        splits = returned
    elif isinstance(returned, tuple) and len(returned) == 2 and not _are_arrays(returned):
        splits = dict(zip(("train", "test"), returned, strict=True))
    else:
        splits = {"train": returned}
    arrays: dict[str, Any] = {}
    for name, split in splits.items():
        if name in SPLITS:
            arrays |= {f"{part}_{SPLITS[name]}": array for part, array in _parts(split).items()}
        else:
            arrays[name] = split  # such as `classes`
    return arrays


def _are_arrays(split: Any) -> bool:
    return isinstance(split, tuple) and all(isinstance(one, np.ndarray | Tensor) for one in split)


def _parts(split: Any) -> dict[str, np.ndarray]:
    """The arrays x, y and client, as far as the split has them."""
    if isinstance(split, Mapping):  # a dataset for each client
        each = [_with_client(_parts(own), name) for name, own in split.items()]
        return _joined(each, np.concatenate)
    if _are_arrays(split):
        return _named(split)
    return _joined(_examples(split), np.stack)


def _with_client(parts: dict[str, np.ndarray], name: object) -> dict[str, np.ndarray]:
    return parts | {"client": np.full(len(parts["x"]), name)}


def _examples(dataset: Any) -> Iterator[dict[str, np.ndarray]]:
    if isinstance(dataset, DataLoader):
        dataset = dataset.dataset
    if isinstance(dataset, IterableDataset):
        yield from map(_named, dataset)
        return
    is_indexed = hasattr(dataset, "__getitem__") and hasattr(dataset, "__len__")
    if not is_indexed or isinstance(dataset, str):
        raise UserError(f"the function must return {FORMS}. Found: {type(dataset).__name__}")
    if len(dataset):
        # Reading the first example again shows whether the dataset draws random numbers.
        first, again = (_named(dataset[0])["x"] for _ in range(2))
        if first.tobytes() != again.tobytes():
            raise UserError(
                "the dataset changes its examples at random, but each is read only once. Remove "
                "its random transforms, and use the key 'augment'"
            )
    yield from (_named(dataset[index]) for index in range(len(dataset)))


def _named(example: Any) -> dict[str, np.ndarray]:
    if isinstance(example, Mapping):
        parts = {"y" if key in LABEL_KEYS else key: value for key, value in example.items()}
        inputs = [key for key in parts if key not in ("y", "client")]
        if len(inputs) != 1 or len(parts) < len(example):
            raise UserError(
                f"an example has the keys {', '.join(map(str, example))}. Keep one for the input, "
                "'label' and perhaps 'client'"
            )
        parts["x"] = parts.pop(inputs[0])
    elif isinstance(example, tuple | list) and 1 <= len(example) <= 3:
        parts = dict(zip(("x", "y", "client"), example, strict=False))
    else:
        parts = {"x": example}  # a sequence of tokens needs no label
    return {name: np.asarray(value) for name, value in parts.items()}


def _joined(each: Iterable[dict[str, np.ndarray]], join: Any) -> dict[str, np.ndarray]:
    gathered = []
    size = 0
    for parts in each:
        gathered.append(parts)
        size += parts["x"].nbytes
        if size > MOST_BYTES:
            raise UserError(f"the dataset passes the limit of {MOST_BYTES >> 30} GiB")
    if not gathered:
        raise UserError("a dataset has no examples")
    try:
        return {name: join([parts[name] for parts in gathered]) for name in gathered[0]}
    except (ValueError, KeyError) as error:
        shapes = sorted({parts["x"].shape for parts in gathered})[:3]
        raise UserError(
            f"the examples differ in form: inputs are shaped {', '.join(map(str, shapes))}. Resize "
            "or pad them to one shape, and give each the same parts"
        ) from error
