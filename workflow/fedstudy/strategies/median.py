"""Robust means: by coordinate (Yin et al., 2018) and geometric (Pillutla et al., 2022)."""

import numpy as np
from flwr.app import Message
from flwr.serverapp.strategy import FedMedian, FedTrimmedAvg

from fedstudy.federation.messages import flatten, parameters_of, to_record, unflatten
from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES, Aggregate
from fedstudy.strategies.robust import Robust


class Median(Robust, FedMedian):
    """w <- the median of the w_i in each coordinate."""

    def __init__(self, setting: Setting) -> None:
        super().__init__(**ANY_NODES)


class TrimmedMean(Robust, FedTrimmedAvg):
    """w <- the mean in each coordinate, without the floor(beta n) lowest and highest."""

    def __init__(self, setting: Setting, beta: float) -> None:
        FedTrimmedAvg.__init__(self, **ANY_NODES, beta=beta)


class GeometricMedian(Robust):
    """w <- argmin_z sum_i ||z - w_i||, by smoothed Weiszfeld steps from the coordinate median."""

    SMOOTHING, TOLERANCE, MOST_STEPS = 1e-8, 1e-6, 100

    def __init__(self, setting: Setting) -> None:
        super().__init__(**ANY_NODES)

    def aggregate_sound(self, server_round: int, replies: list[Message], dropped: int) -> Aggregate:
        points = np.stack([flatten(parameters_of(reply)) for reply in replies])
        centre = np.median(points, axis=0)
        for _ in range(self.MOST_STEPS):
            distances = np.maximum(np.linalg.norm(points - centre, axis=1), self.SMOOTHING)
            previous, centre = centre, (1 / distances) @ points / np.sum(1 / distances)
            if np.linalg.norm(centre - previous) <= self.TOLERANCE * distances.min():
                break
        return to_record(unflatten(centre, parameters_of(replies[0]))), None
