"""Inner-product manipulation."""

import numpy as np

from fedstudy.attacks.attack import Attack
from fedstudy.attacks.search import SEARCH, most_harmful_factor


class InnerProduct(Attack):
    """Sends -scale times the mean honest update (Xie et al., 2019).

    The search for a scale starts near -1, where the attackers send the honest mean itself.
    """

    scale: float | str
    colludes = True

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        mean = honest.mean(axis=0)
        if self.scale != SEARCH:
            return -float(self.scale) * mean
        # mean - t mean is -(t - 1) mean.
        scale = most_harmful_factor(self, mean, -mean) - 1
        self.metrics["attack_factor"] = scale
        return -scale * mean
