"""Choose a round's clients. One seed gives every strategy the same ones."""

import numpy as np
from flwr.serverapp.strategy import Strategy

from fedstudy.core.randomness import stream
from fedstudy.core.specs import RunSpec
from fedstudy.federation.wrappers import unwrapped


def sample_clients(spec: RunSpec, round_number: int) -> list[int]:
    """In ascending order. Under Poisson sampling each tosses a coin, so there may be none."""
    rng = stream(spec.seed, "sampling", round_number)
    clients = spec.partition.clients
    if spec.poisson_rate:
        return np.flatnonzero(rng.random(clients) < spec.poisson_rate).tolist()
    return sorted(rng.permutation(clients)[: spec.sampled].tolist())


def expected_clients(spec: RunSpec) -> float:
    """The mean number of clients that a round samples."""
    return spec.poisson_rate * spec.partition.clients if spec.poisson_rate else spec.sampled


def fewest_clients(strategy: Strategy) -> int:
    """How many clients the strategy needs for a round. Flower's need two, unless told otherwise."""
    limits = ("min_train_nodes", "min_available_nodes")
    return max(getattr(one, limit, 0) for one in unwrapped(strategy) for limit in limits)
