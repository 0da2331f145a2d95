"""Attackers whose training has broken down."""

import numpy as np

from fedstudy.attacks.attack import UninformedAttack


class NotANumber(UninformedAttack):
    """Sends NaN in every coordinate."""

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        return np.full_like(own, np.nan)
