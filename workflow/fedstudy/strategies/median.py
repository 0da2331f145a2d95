"""The median in each coordinate."""

import numpy as np

from fedstudy.strategies.robust import Robust
from fedstudy.strategies.updates import Updates


class Median(Robust):
    """The coordinate-wise median (Yin et al., 2018): w <- w + the median of the updates."""

    def update_from(self, updates: Updates) -> np.ndarray:
        return np.concatenate([median_of_sorted(block) for block in updates.sorted_columns()])


def median_of_sorted(block: np.ndarray) -> np.ndarray:
    count = block.shape[1]
    return block[:, (count - 1) // 2] / 2 + block[:, count // 2] / 2
