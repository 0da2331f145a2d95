"""Krum's selection, followed by a trimmed mean in each coordinate."""

import numpy as np
from flwr.app import Message

from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.krum import krum_scores, squared_distances
from fedstudy.strategies.robust import Robust, as_points


class Bulyan(Robust):
    """Bulyan (El Mhamdi et al., 2018), for f = `num_malicious_nodes`.

    Repeat Krum to pick n - 2f clients. Then, in each coordinate, average the n - 4f of their values
    that are nearest their median. Flower's version selects in one pass, so it is not used.
    """

    def __init__(self, num_malicious_nodes: int) -> None:
        super().__init__()
        self.malicious = num_malicious_nodes

    def combine_finite(
        self, server_round: int, replies: list[Message], set_aside: int
    ) -> Aggregate:
        # When clients drop out, the rest may be too few to allow for as many attackers.
        malicious = max(0, min(self.malicious - set_aside, (len(replies) - 1) // 4))
        points = as_points(replies)
        picked = points[_repeated_krum(squared_distances(points), malicious)]
        by_distance = np.argsort(np.abs(picked - np.median(picked, axis=0)), axis=0, kind="stable")
        nearest = np.take_along_axis(picked, by_distance[: len(picked) - 2 * malicious], axis=0)
        return self.from_point(nearest.mean(axis=0))


def _repeated_krum(distances: np.ndarray, malicious: int) -> list[int]:
    left = list(range(len(distances)))
    picked = []
    while len(left) > 2 * malicious:
        scores = krum_scores(distances[np.ix_(left, left)], malicious)
        picked.append(left.pop(scores.argmin()))
    return sorted(picked)
