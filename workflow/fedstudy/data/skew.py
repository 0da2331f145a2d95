"""Feature skew: change each client's inputs in a way of its own."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fedstudy.core.randomness import stream
from fedstudy.data.client_tests import client_tests
from fedstudy.data.store import Dataset, Partition

# Gives new inputs for (one client's inputs, its number, the number of clients, a generator).
Change = Callable[[np.ndarray, int, int, np.random.Generator], np.ndarray]


def skewed(dataset: Dataset, partition: Partition, seed: int, change: Change) -> Dataset:
    """A client's test examples are changed as its training examples are."""
    clients = len(partition.counts)

    def changed(inputs: np.ndarray, members: list[np.ndarray], purpose: str) -> np.ndarray:
        result = None
        for client, own in enumerate(members):
            if len(own):
                new = change(inputs[own], client, clients, stream(seed, purpose, client=client))
                if result is None:
                    result = np.zeros(inputs.shape, new.dtype)
                result[own] = new
        assert result is not None
        return result

    training = [np.flatnonzero(partition.client == client) for client in range(clients)]
    testing = client_tests(dataset, partition, seed)
    return replace(
        dataset,
        train_inputs=changed(dataset.train_inputs, training, "training skew"),
        test_inputs=changed(dataset.test_inputs, testing, "test skew"),
    )
