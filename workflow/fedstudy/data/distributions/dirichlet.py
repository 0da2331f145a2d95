"""Label skew by a Dirichlet distribution (Yurochkin et al., 2019)."""

import numpy as np

from fedstudy.core.errors import UserError
from fedstudy.data.distributions.shares import cut, deal
from fedstudy.data.store import Dataset

DRAWS = 1000


def dirichlet(
    dataset: Dataset,
    clients: int,
    rng: np.random.Generator,
    alpha: float,
    min_size: int,
    self_balancing: bool,
) -> np.ndarray:
    """Cut each class at shares drawn from Dir(alpha), and draw again while a client has too few."""
    labels = dataset.train_labels
    by_class = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    full_size = len(labels) / clients if self_balancing else np.inf
    for _ in range(DRAWS):
        sizes = np.zeros((len(by_class), clients), np.int64)
        for row, examples in zip(sizes, by_class, strict=True):
            has_room = sizes.sum(axis=0) < full_size
            row[has_room] = cut(len(examples), rng.dirichlet(np.full(has_room.sum(), alpha)))
        if sizes.sum(axis=0).min() >= min_size:
            client = np.empty(len(labels), np.int64)
            for row, examples in zip(sizes, by_class, strict=True):
                client[examples] = deal(row, rng)
            return client
    raise UserError(
        f"in {DRAWS} Dirichlet draws with alpha {alpha:g}, one of the {clients} clients always had "
        f"fewer than {min_size} examples. Raise alpha, or lower clients or min_size."
    )
