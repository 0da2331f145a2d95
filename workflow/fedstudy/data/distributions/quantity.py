"""Clients of unequal size, with the classes evenly mixed."""

import numpy as np

from fedstudy.data.distributions.shares import cut, deal
from fedstudy.data.store import Dataset


def quantity(
    dataset: Dataset, clients: int, rng: np.random.Generator, alpha: float, min_size: int
) -> np.ndarray:
    """Each client gets `min_size` examples and a Dir(alpha) share of the rest."""
    spare = len(dataset.train_labels) - clients * min_size
    return deal(min_size + cut(spare, rng.dirichlet(np.full(clients, alpha))), rng)
