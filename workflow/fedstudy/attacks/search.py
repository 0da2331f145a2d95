"""Find how far attackers can push the defence that is in use."""

from functools import cache

import numpy as np

from fedstudy.attacks.attack import Attack

SEARCH = "search"  # what a study gives in place of a number
# Factors are tried as powers of two: first these, then each step to either side of the best so far.
FIRST_POWERS = range(-4, 7, 2)  # the factors from 1/16 to 64
REFINEMENTS = (1, 1 / 2, 1 / 4, 1 / 8)


def most_harmful_factor(attack: Attack, mean: np.ndarray, direction: np.ndarray) -> float:
    """The t for which sending mean + t direction moves the aggregate furthest from the mean.

    That aim is Allouah et al.'s (2023). The harm jumps where a rule starts to leave attackers out,
    so a wide grid comes before any local search.
    """

    @cache
    def harm(power: float) -> float:
        return float(np.linalg.norm(attack.defence(mean + 2.0**power * direction) - mean))

    best: float = max(FIRST_POWERS, key=harm)
    for step in REFINEMENTS:
        best = max((best, best - step, best + step), key=harm)
    return 2.0**best
