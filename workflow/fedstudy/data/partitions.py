"""Share a training set among clients, and set aside each client's holdout."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import stream
from fedstudy.core.specs import PartitionSpec
from fedstudy.data.store import Dataset, Partition


def make_partition(
    spec: PartitionSpec, dataset: Dataset, distribution: Callable[..., Any]
) -> Partition:
    """`distribution` is the function that `spec.distribution` names."""
    client = assign_clients(
        distribution, spec.distribution.arguments, dataset, spec.clients, spec.seed
    )
    held_out = np.zeros(len(client), bool)
    for number in range(spec.clients):
        rng = stream(spec.seed, "holdout", client=number)
        own = rng.permutation(np.flatnonzero(client == number))
        size = min(round(spec.holdout * len(own)), len(own) - 1)  # one is always left to train on
        held_out[own[:size]] = True
    counts = np.zeros((spec.clients, len(dataset.classes)), np.int64)
    np.add.at(counts, (client, dataset.train_labels), 1)
    return Partition(client, held_out, counts, np.array(dataset.classes))


def assign_clients(
    distribution: Callable[..., Any],
    arguments: dict[str, Any],
    dataset: Dataset,
    clients: int,
    seed: int,
) -> np.ndarray:
    """The client of each training example."""
    client = np.asarray(distribution(dataset, clients, stream(seed, "partition"), **arguments))
    examples = len(dataset.train_labels)
    if client.shape != (examples,) or client.dtype.kind not in "iu":
        raise UserError(
            f"the distribution must return a whole number for each of the {examples} training "
            f"examples, not {client.dtype} shaped {client.shape}"
        )
    if not np.array_equal(np.unique(client), np.arange(clients)):
        raise UserError(
            f"the distribution must give examples to each of the clients 0 to {clients - 1}, and "
            "to no other"
        )
    return client.astype(np.int64)
