"""Inner-product manipulation."""

import numpy as np

from fedstudy.attacks.attack import Attack


class InnerProduct(Attack):
    """Sends -scale times the mean honest update (Xie et al., 2019)."""

    scale: float

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        return -self.scale * honest.mean(axis=0)
