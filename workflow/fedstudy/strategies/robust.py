"""What every robust rule needs: to survive a client that sends NaN or infinity."""

from typing import Any

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import flatten, is_finite, parameters_of, to_record, unflatten
from fedstudy.strategies.common import Aggregate, Rule


class Robust(Rule):
    """Sets aside replies that are not finite. If none is left, the run diverges."""

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        finite = [reply for reply in replies if is_finite(parameters_of(reply))]
        if not finite:
            return to_record(parameters_of(replies[0])), None
        return self.combine_finite(server_round, finite, set_aside=len(replies) - len(finite))

    def combine_finite(
        self, server_round: int, replies: list[Message], set_aside: int
    ) -> Aggregate:
        return super().combine(server_round, replies)

    def merge_buffer(self, stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
        finite = [sent for sent in stacked if np.isfinite(sent).all()]
        return np.median(np.array(finite or stacked, np.float64), axis=0)

    def from_point(self, point: np.ndarray) -> Aggregate:
        """The reverse of `as_points`, for one point."""
        return to_record(unflatten(point, self.start_arrays)), None


def as_points(replies: list[Message]) -> np.ndarray:
    """A row of float64 values for each reply's model."""
    return np.stack([flatten(parameters_of(reply)) for reply in replies])
