"""The point with the least summed distance to the clients' models."""

import numpy as np
from flwr.app import Message

from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.robust import Robust, as_points

MOST_STEPS = 100
LEAST_DISTANCE = 1e-8  # keeps a step from dividing by zero
TOLERANCE = 1e-6  # relative to the distance to the nearest model


class GeometricMedian(Robust):
    """RFA (Pillutla et al., 2022): w <- argmin over z of sum_i ||z - w_i||.

    It is found by Weiszfeld's steps, starting from the median in each coordinate.
    """

    def combine_finite(
        self, server_round: int, replies: list[Message], set_aside: int
    ) -> Aggregate:
        points = as_points(replies)
        centre = np.median(points, axis=0)
        for _ in range(MOST_STEPS):
            distances = np.maximum(np.linalg.norm(points - centre, axis=1), LEAST_DISTANCE)
            previous = centre
            centre = (1 / distances) @ points / np.sum(1 / distances)
            if np.linalg.norm(centre - previous) <= TOLERANCE * distances.min():
                break
        return self.from_point(centre)
