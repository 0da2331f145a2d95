"""The mean in each coordinate of the values nearest the median."""

import numpy as np

from fedstudy.strategies.median import median_of_sorted
from fedstudy.strategies.robust import Robust
from fedstudy.strategies.trimmed_mean import row_means
from fedstudy.strategies.updates import Updates


class MeanAroundMedian(Robust):
    """MeaMed (Xie et al., 2018), for f = `num_malicious_nodes`.

    In each coordinate, w <- the mean of the n - f values that are nearest their median.
    """

    def __init__(self, num_malicious_nodes: int) -> None:
        super().__init__()
        self.malicious = num_malicious_nodes

    def update_from(self, updates: Updates) -> np.ndarray:
        count = len(updates) - updates.attackers(self.malicious)
        return np.concatenate([mean_near_median(one, count) for one in updates.sorted_columns()])


def mean_near_median(block: np.ndarray, count: int) -> np.ndarray:
    """For each sorted row, the mean of the `count` values nearest its median.

    Those lie side by side. So of values that are `count` places apart, only the nearest is kept.
    """
    median = median_of_sorted(block)[:, None]
    kept = block[:, :count]
    for first in range(count, block.shape[1], count):
        higher = block[:, first : first + count]
        lower = kept[:, : higher.shape[1]]
        lower[:] = np.where(higher - median < median - lower, higher, lower)
    return row_means(kept)
