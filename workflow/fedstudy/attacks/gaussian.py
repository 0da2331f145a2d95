"""Attackers send noise."""

import numpy as np

from fedstudy.attacks.attack import UninformedAttack


class GaussianNoise(UninformedAttack):
    """Sends N(0, scale^2) in every coordinate (Blanchard et al., 2017)."""

    scale: float

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.normal(0, self.scale, own.shape)
