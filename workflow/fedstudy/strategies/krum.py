"""Select the clients whose models lie closest to the others'.

Flower's Krum takes distances in float32, where those between close models cancel to noise. So the
selection is made here, and Flower averages what is selected.
"""

import numpy as np
from flwr.app import Message

from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.robust import Robust, coordinate_blocks


def squared_distances(replies: list[Message]) -> np.ndarray:
    products = np.zeros((len(replies), len(replies)))
    for block in coordinate_blocks(replies):
        block -= np.median(block, axis=0)
        products += block @ block.T
    distances = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
    return np.maximum(distances + distances.T, 0) / 2  # exactly symmetric, so that ties stay ties


def krum_scores(distances: np.ndarray, malicious: int) -> np.ndarray:
    """Each client's summed squared distance to its n - f - 2 nearest others."""
    neighbours = max(1, len(distances) - malicious - 2)
    return np.sort(distances, axis=1)[:, 1 : neighbours + 1].sum(axis=1)


class Krum(Robust):
    """Krum and Multi-Krum (Blanchard et al., 2017), for f = `num_malicious_nodes`.

    w <- FedAvg of the `num_nodes_to_select` clients with the lowest `krum_scores`, or of n - f
    clients if that is None. A reply that was set aside counts as one of the f.
    """

    def __init__(self, num_malicious_nodes: int, num_nodes_to_select: int | None = 1) -> None:
        super().__init__()
        self.malicious = num_malicious_nodes
        self.selected = num_nodes_to_select

    def combine_finite(
        self, server_round: int, replies: list[Message], set_aside: int
    ) -> Aggregate:
        distances = squared_distances(replies)
        malicious = max(0, self.malicious - set_aside)
        honest = max(1, len(replies) - malicious)  # among those who replied
        order = np.argsort(krum_scores(distances, malicious), kind="stable")
        best = sorted(order[: min(self.selected or honest, honest)])
        return super().combine_finite(server_round, [replies[place] for place in best], set_aside)
