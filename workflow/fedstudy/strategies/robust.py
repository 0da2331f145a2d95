"""What every robust rule needs: to survive a client that sends NaN or infinity."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import is_finite, parameter_views, to_record, unflatten
from fedstudy.strategies.common import Aggregate, Rule

BLOCK_VALUES = 2**19  # few enough for a CPU's cache


class Robust(Rule):
    """Sets aside replies that are not finite. If none is left, the run diverges."""

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        finite = [reply for reply in replies if is_finite(parameter_views(reply))]
        if not finite:
            return to_record(parameter_views(replies[0])), None
        return self.combine_finite(server_round, finite, set_aside=len(replies) - len(finite))

    def combine_finite(
        self, server_round: int, replies: list[Message], set_aside: int
    ) -> Aggregate:
        return super().combine(server_round, replies)

    def merge_buffer(self, stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
        finite = [sent for sent in stacked if np.isfinite(sent).all()]
        return np.median(np.array(finite or stacked, np.float64), axis=0)

    def from_point(self, point: np.ndarray) -> Aggregate:
        """The model that has these values, in the order of `coordinate_blocks`."""
        return to_record(unflatten(point, self.start_arrays)), None


def coordinate_blocks(replies: list[Message]) -> Iterator[np.ndarray]:
    """The models as a float64 matrix with a row for each reply, a few columns at a time.

    The whole matrix would take twice the memory of the replies, and each step on it as much again.
    """
    models = [parameter_views(reply) for reply in replies]
    width = max(1, BLOCK_VALUES // len(models))
    for name in models[0]:
        rows = [model[name].ravel() for model in models]
        for first in range(0, len(rows[0]), width):
            yield np.array([row[first : first + width] for row in rows], np.float64)
