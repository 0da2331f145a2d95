"""Average the clients that fit in the smallest space."""

import numpy as np

from fedstudy.strategies.robust import AllowingForAttackers
from fedstudy.strategies.updates import Updates


class MinimumDiameter(AllowingForAttackers):
    """Minimum-diameter averaging (El-Mhamdi et al., 2020), for f = `num_malicious_nodes`.

    w <- the mean of the n - f models among which the largest distance is least.
    """

    def update_from(self, updates: Updates) -> np.ndarray:
        malicious = updates.attackers_left(self.malicious)
        return updates.mean_of(tightest_subset(updates.squared_distances(), malicious))


def tightest_subset(distances: np.ndarray, malicious: int) -> list[int]:
    """The n - f clients of least diameter. Of equal subsets, that with the lowest numbers.

    A diameter shrinks only when one of the two furthest clients goes. So there are 2^f subsets to
    try, and not n choose f.
    """
    clients = len(distances)
    first, second = np.triu_indices(clients)
    # Leaving out f clients takes at most f n pairs with it, so the others never count.
    furthest = np.argsort(-distances[first, second], kind="stable")[: malicious * clients + 1]
    first, second = first[furthest], second[furthest]

    def best(left_out: list[int], remaining: np.ndarray) -> tuple[float, list[int]]:
        """Minus the least diameter within reach, and who is left out for it.

        `remaining` indexes the pairs that have no client in `left_out`, furthest first.
        """
        pair = int(first[remaining[0]]), int(second[remaining[0]])
        if len(left_out) == malicious:
            return -distances[pair], sorted(left_out)
        firsts, seconds = first[remaining], second[remaining]
        return max(best([*left_out, n], remaining[(firsts != n) & (seconds != n)]) for n in pair)

    _, left_out = best([], np.arange(len(first)))
    return [client for client in range(clients) if client not in left_out]
