"""Rules that select clients by distance (Blanchard et al., 2017; El Mhamdi et al., 2018).

Flower's versions take float32 distances, which cancel to noise between close models, and its
Bulyan selects in one pass. So the selection is made here, and Flower averages what is selected.
"""

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import flatten, parameters_of, to_record, unflatten
from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES, Aggregate
from fedstudy.strategies.robust import Robust


def squared_distances(points: np.ndarray) -> np.ndarray:
    centred = points - np.median(points, axis=0)
    products = centred @ centred.T
    distances = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    return np.maximum(distances + distances.T, 0) / 2  # exactly symmetric, so ties stay ties


def krum_scores(distances: np.ndarray, malicious: int) -> np.ndarray:
    """Each client's summed squared distance to its n - f - 2 nearest others."""
    neighbours = max(1, len(distances) - malicious - 2)
    return np.sort(distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)


class Krum(Robust):
    """w <- FedAvg of the clients with the lowest scores. A dropped reply counts as one of the f."""

    def __init__(
        self, setting: Setting, num_malicious_nodes: int, num_nodes_to_select: int | None = 1
    ) -> None:
        super().__init__(**ANY_NODES)
        self.malicious = num_malicious_nodes
        self.selected = num_nodes_to_select or setting.sampled - num_malicious_nodes

    def aggregate_sound(self, server_round: int, replies: list[Message], dropped: int) -> Aggregate:
        points = np.stack([flatten(parameters_of(reply)) for reply in replies])
        scores = krum_scores(squared_distances(points), max(0, self.malicious - dropped))
        best = sorted(np.argsort(scores, kind="stable")[: self.selected])
        return super().aggregate_sound(server_round, [replies[index] for index in best], dropped)


class Bulyan(Robust):
    """Repeat Krum to pick n - 2f; by coordinate, average the n - 4f nearest their median."""

    def __init__(self, setting: Setting, num_malicious_nodes: int) -> None:
        super().__init__(**ANY_NODES)
        self.malicious = num_malicious_nodes

    def aggregate_sound(self, server_round: int, replies: list[Message], dropped: int) -> Aggregate:
        malicious = max(0, self.malicious - dropped)
        points = np.stack([flatten(parameters_of(reply)) for reply in replies])
        distances, left, picked = squared_distances(points), list(range(len(points))), []
        while len(left) > 2 * malicious:
            picked.append(left.pop(krum_scores(distances[np.ix_(left, left)], malicious).argmin()))
        chosen = points[sorted(picked)]
        by_distance = np.argsort(np.abs(chosen - np.median(chosen, axis=0)), axis=0, kind="stable")
        nearest = np.take_along_axis(chosen, by_distance[: len(chosen) - 2 * malicious], axis=0)
        return to_record(unflatten(nearest.mean(axis=0), parameters_of(replies[0]))), None
