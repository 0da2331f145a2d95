"""The mean in each coordinate, without the extremes."""

import math

import numpy as np

from fedstudy.strategies.robust import Robust
from fedstudy.strategies.updates import Updates


class TrimmedMean(Robust):
    """The trimmed mean (Yin et al., 2018).

    In each coordinate, w <- the mean of the w_i without the floor(beta n) lowest and highest.
    """

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = beta

    def update_from(self, updates: Updates) -> np.ndarray:
        # In floats, 0.29 * 100 is one rounding step short of 29.
        cut = math.floor(math.nextafter(self.beta * len(updates), math.inf))
        kept = slice(cut, len(updates) - cut)
        return np.concatenate([row_means(block[:, kept]) for block in updates.sorted_columns()])


def row_means(block: np.ndarray) -> np.ndarray:
    """As a product, since `mean` is slow on short rows."""
    count = block.shape[1]
    return block @ np.full(count, 1 / count, block.dtype)
