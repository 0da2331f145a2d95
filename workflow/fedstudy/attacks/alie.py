"""The attack called "a little is enough"."""

from statistics import NormalDist

import numpy as np

from fedstudy.attacks.attack import Attack
from fedstudy.attacks.search import SEARCH, most_harmful_factor


class Alie(Attack):
    """Sends the honest updates' mean less z standard deviations (Baruch et al., 2019)."""

    z: float | str | None
    colludes = True

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        mean = honest.mean(axis=0)
        variance = sum((row - mean) ** 2 for row in honest) / len(honest)  # std() would copy all
        spread = np.sqrt(variance)
        if self.z == SEARCH:
            z = most_harmful_factor(self, mean, -spread)
            self.metrics["attack_factor"] = z
        elif self.z is None:
            z = _default_z(sampled, attackers=sampled - len(honest))
        else:
            z = float(self.z)
        return mean - z * spread


def _default_z(sampled: int, attackers: int) -> float:
    """The largest shift that still leaves enough honest updates further from the mean.

    Those then look like the outliers, and with the attackers they make a majority.
    """
    majority = sampled // 2 + 1
    honest_needed = max(1, majority - attackers)
    return NormalDist().inv_cdf(max(0.5, (sampled - honest_needed) / sampled))
