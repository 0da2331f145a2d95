"""Attackers train on wrong labels."""

import numpy as np

from fedstudy.attacks.attack import Attack


class LabelFlip(Attack):
    """Trains on class K - 1 - y in place of y, given K classes (Fang et al., 2020)."""

    def relabel(self, labels: np.ndarray, classes: int) -> np.ndarray:
        return classes - 1 - labels
