"""The attack called "a little is enough"."""

from statistics import NormalDist

import numpy as np

from fedstudy.attacks.attack import Attack


class Alie(Attack):
    """Sends the honest updates' mean less z standard deviations (Baruch et al., 2019)."""

    z: float | None

    def forge(
        self, own: np.ndarray, honest: np.ndarray, sampled: int, rng: np.random.Generator
    ) -> np.ndarray:
        z = _default_z(sampled, attackers=sampled - len(honest)) if self.z is None else self.z
        mean = honest.mean(axis=0)
        variance = sum((row - mean) ** 2 for row in honest) / len(honest)  # std() would copy all
        return mean - z * np.sqrt(variance)


def _default_z(sampled: int, attackers: int) -> float:
    """The largest shift that still leaves enough honest updates further from the mean.

    Those then look like the outliers, and with the attackers they make a majority.
    """
    majority = sampled // 2 + 1
    honest_needed = max(1, majority - attackers)
    return NormalDist().inv_cdf(max(0.5, (sampled - honest_needed) / sampled))
