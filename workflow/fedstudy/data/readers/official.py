"""The public datasets, decoded by torchvision from their unpacked files."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from torchvision import datasets

from fedstudy.data.store import Dataset


def read(reader_name: str, root: Path, checksum: str) -> Dataset:
    """Raises some error if the files in `root` are absent, or are not the official ones."""
    reader = getattr(datasets, reader_name)
    train = reader(root, train=True)
    test = reader(root, train=False)
    arrays = (
        np.asarray(train.data),
        np.asarray(train.targets, np.int64),
        np.asarray(test.data),
        np.asarray(test.targets, np.int64),
    )
    classes = [name.split(" - ")[0] for name in train.classes]  # MNIST has "0 - zero"
    dataset = Dataset(*arrays, classes)
    if not issubclass(reader, datasets.MNIST):
        return dataset  # torchvision has checked the MD5 of each of CIFAR's files
    found = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
    if found.hexdigest() != checksum:
        raise ValueError("their images or labels differ")
    return replace(
        dataset,
        train_inputs=dataset.train_inputs[..., None],
        test_inputs=dataset.test_inputs[..., None],
    )
