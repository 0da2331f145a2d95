"""Multinomial logistic regression."""

import math

from torch import nn


def linear(input_shape: tuple[int, ...], num_classes: int) -> nn.Module:
    """One weight for each input value and class."""
    return nn.Sequential(nn.Flatten(), nn.Linear(math.prod(input_shape), num_classes))
