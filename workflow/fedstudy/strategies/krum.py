"""Select the clients whose models lie closest to the others'.

Flower's Krum takes distances in float32, where those between close models cancel to noise. So it is
not used.
"""

import numpy as np

from fedstudy.strategies.robust import AllowingForAttackers
from fedstudy.strategies.updates import Updates

WEIGHT_CAP = 2  # no client counts for more than this many times the median number of examples


def krum_scores(distances: np.ndarray, malicious: int) -> np.ndarray:
    """Each client's summed squared distance to its n - f - 2 nearest others."""
    neighbours = max(1, len(distances) - malicious - 2)
    return np.sort(distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)


class Krum(AllowingForAttackers):
    """Krum and Multi-Krum (Blanchard et al., 2017), for f = `num_malicious_nodes`.

    w <- FedAvg of the `num_nodes_to_select` clients with the lowest `krum_scores`, or of n - f
    clients if that is None. A reply that was set aside counts as one of the f. Numbers of examples
    are capped, or one selected attacker could claim all the weight.
    """

    def __init__(self, num_malicious_nodes: int, num_nodes_to_select: int | None = 1) -> None:
        super().__init__(num_malicious_nodes)
        self.selected = num_nodes_to_select

    def update_from(self, updates: Updates) -> np.ndarray:
        malicious = max(0, self.malicious - updates.set_aside)
        honest = max(1, len(updates) - malicious)  # among those who replied
        count = min(self.selected or honest, honest)
        order = np.argsort(krum_scores(updates.squared_distances(), malicious), kind="stable")
        weights = np.minimum(updates.sizes, WEIGHT_CAP * np.median(updates.sizes))
        weights[order[count:]] = 0
        return updates.weighted_sum(weights / weights.sum())
