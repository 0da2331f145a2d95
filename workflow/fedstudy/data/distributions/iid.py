"""Every client gets an equal, random share."""

import numpy as np

from fedstudy.data.store import Dataset


def iid(dataset: Dataset, clients: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(len(dataset.train_labels)) % clients
