"""The mean in each coordinate of the values nearest the median."""

import numpy as np

from fedstudy.strategies.median import median_of_sorted
from fedstudy.strategies.robust import AllowingForAttackers
from fedstudy.strategies.trimmed_mean import row_means
from fedstudy.strategies.updates import Updates


class MeanAroundMedian(AllowingForAttackers):
    """MeaMed (Xie et al., 2018), for f = `num_malicious_nodes`.

    In each coordinate, w <- the mean of the n - f values that are nearest their median.
    """

    def update_from(self, updates: Updates) -> np.ndarray:
        count = len(updates) - updates.attackers_left(self.malicious)
        return np.concatenate([mean_near_median(one, count) for one in updates.sorted_columns()])


def mean_near_median(block: np.ndarray, count: int) -> np.ndarray:
    """For each sorted row, the mean of the `count` values nearest its median.

    Those lie side by side, so no two of them are `count` places apart. Each of the first `count`
    places therefore takes the nearest of every `count`-th value from there on, overwriting `block`.
    """
    median = median_of_sorted(block)[:, None]
    kept = block[:, :count]
    for first in range(count, block.shape[1], count):
        higher = block[:, first : first + count]
        lower = kept[:, : higher.shape[1]]
        lower[:] = np.where(higher - median < median - lower, higher, lower)
    return row_means(kept)
