"""Label skew by a fixed number of classes for each client (#C = k in Li et al., 2022)."""

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.store import Dataset


def labels(
    dataset: Dataset, clients: int, rng: np.random.Generator, labels_per_client: int
) -> np.ndarray:
    """Each client takes classes that the fewest hold so far. A class is shared out evenly."""
    present = np.unique(dataset.train_labels)
    holds = np.zeros((clients, len(present)), bool)
    holder_counts = np.zeros(len(present), np.int64)
    for own in holds:
        own[np.lexsort((rng.random(len(present)), holder_counts))[:labels_per_client]] = True
        holder_counts += own
    client = np.empty(len(dataset.train_labels), np.int64)
    for label, is_holder in zip(present, holds.T, strict=True):
        examples = rng.permutation(np.flatnonzero(dataset.train_labels == label))
        holders = np.flatnonzero(is_holder)
        if len(examples) < len(holders):
            raise UserError(
                f"the class '{dataset.classes[label]}' has {len(examples)} examples, too few for "
                f"{len(holders)} clients. Lower clients or labels_per_client."
            )
        client[examples] = np.resize(holders, len(examples))
    return client
