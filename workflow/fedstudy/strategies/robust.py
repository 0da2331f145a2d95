"""What every robust rule needs: to survive whatever numbers a client sends."""

from typing import Any

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import parameter_views, to_record
from fedstudy.strategies.common import Aggregate, Rule
from fedstudy.strategies.updates import Updates


class Robust(Rule):
    """Sets aside replies that are not finite. If none is left, the run diverges."""

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        updates = Updates(replies, self.start_arrays)
        return self.step(updates) if len(updates) else diverged(replies)

    def step(self, updates: Updates) -> Aggregate:
        """The new global model. Preaggregation calls this with the updates that it has mixed."""
        return to_record(updates.model_after(self.update_from(updates))), None

    def update_from(self, updates: Updates) -> np.ndarray:
        """The rule itself: the update of the global model, as one vector."""
        raise NotImplementedError

    def merge_buffer(self, stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
        return median_buffer(stacked)


class AllowingForAttackers(Robust):
    """A rule that is told f, the number of attackers to allow for."""

    def __init__(self, num_malicious_nodes: int) -> None:
        super().__init__()
        self.malicious = num_malicious_nodes


def diverged(replies: list[Message]) -> Aggregate:
    """For a round in which no reply is finite. One becomes the model, so the run diverges."""
    return to_record(parameter_views(replies[0])), None


def median_buffer(stacked: np.ndarray) -> np.ndarray:
    """The median of the finite buffers. It has no weights, since clients may lie about those."""
    finite = [sent for sent in stacked if np.isfinite(sent).all()]
    return np.median(np.array(finite or stacked, np.float64), axis=0)
