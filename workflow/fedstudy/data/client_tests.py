"""Give each client test examples of its own."""

import numpy as np

from fedstudy.core.randomness import stream
from fedstudy.data.store import Dataset, Partition


def has_real_clients(dataset: Dataset, partition: Partition) -> bool:
    """Whether the partition's clients are those that the data names."""
    return dataset.owners is not None and np.array_equal(dataset.owners, partition.client)


def client_tests(dataset: Dataset, partition: Partition, seed: int) -> list[np.ndarray]:
    """The indices of each client's test examples.

    Real clients keep their real test examples. Otherwise each class of the test set is shared out
    in the proportions in which the clients hold that class.
    """
    owners = dataset.test_owners
    if owners is None or not has_real_clients(dataset, partition):
        owners = _like_training(dataset.test_labels, partition.counts, seed)
    return [np.flatnonzero(owners == client) for client in range(len(partition.counts))]


def _like_training(labels: np.ndarray, counts: np.ndarray, seed: int) -> np.ndarray:
    rng = stream(seed, "client tests")
    owners = np.empty(len(labels), np.int64)
    for label, held in enumerate(counts.T):
        examples = rng.permutation(np.flatnonzero(labels == label))
        # Lay the clients' holdings end to end, and spread the test examples evenly along them.
        places = (np.arange(len(examples)) + rng.random()) / max(1, len(examples)) * held.sum()
        owners[examples] = np.searchsorted(np.cumsum(held), places, side="right")
    return owners
