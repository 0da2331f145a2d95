"""What every robust rule needs: to survive a client that sends NaN or infinity."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from flwr.app import Message
from flwr.serverapp.strategy import FedAvg

from fedstudy.federation.messages import PARAMETERS, is_finite, parameters_of
from fedstudy.strategies.common import Aggregate


class Robust(FedAvg):
    """Sets non-finite replies aside. If none is left, the run diverges."""

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        sound = [reply for reply in replies if is_finite(parameters_of(reply))]
        if not sound:
            return replies[0].content.array_records[PARAMETERS], None
        return self.aggregate_sound(server_round, sound, len(replies) - len(sound))

    def aggregate_sound(self, server_round: int, replies: list[Message], dropped: int) -> Aggregate:
        return super().aggregate_train(server_round, replies)

    def merge_buffer(self, stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
        sound = [sent for sent in stacked if np.isfinite(sent).all()]
        return np.median(np.array(sound or stacked, np.float64), axis=0)
