"""Krum's selection, followed by a trimmed mean in each coordinate."""

import numpy as np

from fedstudy.strategies.mean_around_median import mean_near_median
from fedstudy.strategies.robust import AllowingForAttackers
from fedstudy.strategies.updates import Updates

UNITS = 2**1074  # every float64 is a whole number of these parts of 1


class Bulyan(AllowingForAttackers):
    """Bulyan (El Mhamdi et al., 2018), for f = `num_malicious_nodes`.

    Repeat Krum to pick n - 2f clients. Then, in each coordinate, average the n - 4f of their values
    that are nearest their median. Flower's version selects in one pass, so it is not used.
    """

    def update_from(self, updates: Updates) -> np.ndarray:
        # When clients drop out, the rest may be too few to allow for as many attackers.
        malicious = min(updates.attackers_left(self.malicious), (len(updates) - 1) // 4)
        picked = repeated_krum(updates.squared_distances(), malicious)
        count = len(picked) - 2 * malicious
        blocks = updates.sorted_columns(picked)
        return np.concatenate([mean_near_median(block, count) for block in blocks])


def repeated_krum(distances: np.ndarray, malicious: int) -> list[int]:
    """Pick the client with the best Krum score among those left, until only 2f are left.

    Each pick takes one distance out of each score, so the time grows with n squared, not cubed.
    """
    distances = np.nan_to_num(distances, nan=np.finfo(np.float64).max)
    left = list(range(len(distances)))
    scores: dict[int, _Score] = {}
    picked = []
    while len(left) > 2 * malicious:
        neighbours = len(left) - malicious - 2
        if not scores or neighbours < 1:  # at the very end, a score is the one nearest distance
            scores = {n: _Score(distances[n], n, left, max(1, neighbours)) for n in left}
        picked.append(min(left, key=lambda client: scores[client].total))
        left.remove(picked[-1])
        for client in left:
            scores[client].leave_out(picked[-1])
    return sorted(picked)


class _Score:
    """A client's summed distance to its nearest others.

    It is kept as an exact integer. In a float, taking out an attacker's huge distance would leave
    only rounding errors.
    """

    def __init__(self, distances: np.ndarray, client: int, left: list[int], count: int) -> None:
        self.distances = distances
        others = [other for other in left if other != client]
        self.nearest = dict.fromkeys(sorted(others, key=distances.tolist().__getitem__)[:count])
        self.total = sum(map(self._exact_distance, self.nearest))

    def leave_out(self, picked: int) -> None:
        """One neighbour fewer counts from now on: the picked client, or else the furthest."""
        if picked in self.nearest:
            del self.nearest[picked]
            self.total -= self._exact_distance(picked)
        else:
            furthest, _ = self.nearest.popitem()
            self.total -= self._exact_distance(furthest)

    def _exact_distance(self, other: int) -> int:
        numerator, denominator = self.distances[other].as_integer_ratio()
        return numerator * (UNITS // denominator)
