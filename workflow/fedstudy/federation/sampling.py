"""Choose a round's clients. One seed gives every strategy the same ones."""

import numpy as np

from fedstudy.core.randomness import stream
from fedstudy.core.specs import RunSpec


def sample_clients(spec: RunSpec, round_number: int) -> list[int]:
    """In ascending order. Under Poisson sampling each tosses a coin, so there may be none."""
    rng = stream(spec.seed, "sampling", round_number)
    clients = spec.partition.clients
    if spec.poisson_rate:
        return np.flatnonzero(rng.random(clients) < spec.poisson_rate).tolist()
    return sorted(rng.permutation(clients)[: spec.sampled].tolist())
