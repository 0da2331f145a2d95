"""Attackers send the opposite of what they learnt."""

import numpy as np

from fedstudy.attacks.attack import UninformedAttack


class SignFlip(UninformedAttack):
    """Sends -scale times the attacker's own update (Li et al., 2019)."""

    scale: float

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        return -self.scale * own
