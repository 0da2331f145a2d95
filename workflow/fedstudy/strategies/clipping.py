"""Make replies safe for Flower's clipping, which divides by each update's norm."""

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import Arrays, flatten, parameter_views, unflatten

LEAST_NORM = 1e-15  # about the least number whose square float32 still holds


def update_norm(reply: Message, start: Arrays) -> float:
    return float(np.linalg.norm(flatten(parameter_views(reply)) - flatten(start)))


def barely_moved(start: Arrays) -> Arrays:
    """The model with one value moved by one rounding step. It stands in for an update of zero."""
    values = flatten(start)
    values[0] += max(LEAST_NORM, np.spacing(np.float32(abs(values[0]))))
    return unflatten(values, start)
