"""Clip each update around the last round's aggregate."""

import numpy as np

from fedstudy.strategies.robust import Robust
from fedstudy.strategies.updates import Updates, clipping_factors


class CenteredClipping(Robust):
    """Centered clipping (Karimireddy et al., 2021). v starts at zero, and lasts between rounds.

    `iterations` times: v <- v + mean_i (u_i - v) min(1, radius / ||u_i - v||)
    Then w <- w + v.
    """

    def __init__(self, radius: float, iterations: int) -> None:
        super().__init__()
        self.radius = radius
        self.iterations = iterations
        self.centre: np.ndarray | None = None

    def update_from(self, updates: Updates) -> np.ndarray:
        centre = self.centre
        if centre is None:
            centre = np.zeros(sum(array.size for array in self.start_arrays.values()))
        for _ in range(self.iterations):
            shares = clipping_factors(updates.distances_to(centre), self.radius) / len(updates)
            centre = (1 - shares.sum()) * centre + updates.weighted_sum(shares)
        self.centre = centre
        return centre
