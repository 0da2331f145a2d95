"""The data's own clients."""

import numpy as np

from fedstudy.data.store import Dataset


def given(dataset: Dataset, clients: int, rng: np.random.Generator) -> np.ndarray:
    return np.array(dataset.owners)
