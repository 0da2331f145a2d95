"""The privacy that a run's noise buys."""

import math
from functools import cache


@cache
def epsilon(noise_multiplier: float, rounds: int, delta: float) -> float:
    """For one client's whole data, against its zero update and half a vote in the clip count.

    T Gaussian releases with multiplier z are exactly one with z / sqrt(T). Sampling clients is
    given no credit, so the value is an upper bound at any participation.
    """
    from dp_accounting import get_epsilon_gaussian  # slow to import, and most studies need none

    if noise_multiplier == 0:
        return math.inf
    return float(get_epsilon_gaussian(noise_multiplier / math.sqrt(rounds), delta))
