"""Label skew by shards (McMahan et al., 2017)."""

import numpy as np

from fedstudy.data.store import Dataset


def shards(
    dataset: Dataset, clients: int, rng: np.random.Generator, shards_per_client: int
) -> np.ndarray:
    """Sort by label, cut into equal shards and deal those out."""
    labels = dataset.train_labels
    by_label = np.lexsort((rng.random(len(labels)), labels))
    owner_of_shard = rng.permutation(clients * shards_per_client) % clients
    shard = np.arange(len(labels)) * len(owner_of_shard) // len(labels)
    client = np.empty(len(labels), np.int64)
    client[by_label] = owner_of_shard[shard]
    return client
