"""The point with the least summed distance to the clients' models."""

from collections.abc import Callable

import numpy as np

from fedstudy.strategies.robust import Robust
from fedstudy.strategies.updates import Updates

MOST_STEPS = 100
LEAST_DISTANCE = 1e-8  # keeps a step from dividing by zero
TOLERANCE = 1e-6  # of a step's change in any distance, relative to that distance
# With more updates than this, reading them in each step is faster than all their inner products.
MOST_ROWS_FOR_PRODUCTS = 1000


class GeometricMedian(Robust):
    """RFA (Pillutla et al., 2022): w <- argmin over z of sum_i ||z - w_i||.

    It is found by Weiszfeld's steps, each of which is a weighted mean of the updates.
    """

    def update_from(self, updates: Updates) -> np.ndarray:
        distances_to_mean = _distances_to_a_mean(updates)
        norms = distances_to_mean(np.zeros(len(updates)))  # weights of zero give the origin
        # The steps are slow to leave a client's own point, so a tiny update must not be the start.
        distances = np.maximum(norms, max(np.median(norms), LEAST_DISTANCE))
        for step in range(MOST_STEPS):
            previous = distances
            distances = np.maximum(distances_to_mean(_shares(previous)), LEAST_DISTANCE)
            if step and np.allclose(distances, previous, rtol=TOLERANCE, atol=0):
                break
        return updates.weighted_sum(_shares(distances))


def _shares(distances: np.ndarray) -> np.ndarray:
    return (1 / distances) / np.sum(1 / distances)


def _distances_to_a_mean(updates: Updates) -> Callable[[np.ndarray], np.ndarray]:
    """A function from a mean's weights to each update's distance from it."""
    if len(updates) > MOST_ROWS_FOR_PRODUCTS:
        return lambda shares: updates.distances_to(updates.weighted_sum(shares))
    products = updates.inner_products()

    def from_products(shares: np.ndarray) -> np.ndarray:
        with_mean = products @ shares
        return np.sqrt(np.maximum(products.diagonal() - 2 * with_mean + shares @ with_mean, 0))

    return from_products
