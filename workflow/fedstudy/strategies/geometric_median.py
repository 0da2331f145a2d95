"""The point with the least summed distance to the clients' models."""

from collections.abc import Callable
from functools import partial

import numpy as np
from flwr.app import Message

from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.robust import Robust, coordinate_blocks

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
        centre, distances = _centre_and_distances(replies, partial(np.median, axis=0))
        for _ in range(MOST_STEPS):
            previous, nearest = centre, distances.min()
            shares = (1 / distances) / np.sum(1 / distances)
            centre, distances = _centre_and_distances(replies, shares.dot)
            if np.linalg.norm(centre - previous) <= TOLERANCE * nearest:
                break
        return self.from_point(centre)


def _centre_and_distances(
    replies: list[Message], centre_of: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The centre, found for one block of coordinates at a time, and each model's distance to it."""
    pieces = []
    squares = np.zeros(len(replies))
    for block in coordinate_blocks(replies):
        pieces.append(centre_of(block))
        block -= pieces[-1]
        squares += np.vecdot(block, block)
    return np.concatenate(pieces), np.maximum(np.sqrt(squares), LEAST_DISTANCE)
