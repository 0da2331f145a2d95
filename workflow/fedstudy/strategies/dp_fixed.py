"""Differential privacy at the server, with a fixed clip norm."""

import math
from collections.abc import Iterable

import numpy as np
from flwr.app import Message
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAvg

from fedstudy.federation.messages import (
    Arrays,
    as_reply,
    flatten,
    free_parameters,
    from_record,
    parameter_views,
    parameters_of,
    to_record,
    views_of,
)
from fedstudy.strategies.clipped_replies import ready_for_clipping
from fedstudy.strategies.common import Aggregate


class FixedClipping(DifferentialPrivacyServerSideFixedClipping):
    """DP-FedAvg (McMahan et al., 2018), for z = `noise_multiplier` and C = `clipping_norm`.

        w <- w + (sum_i clip(w_i - w, C) + N(0, (z C)^2)) / n

    n is `expected_clients`, however many were sampled or replied. The noise hides a change of C in
    the sum. So clients have equal weight, and an update that is missing or not finite counts as
    zero.
    """

    plays_empty_rounds = True  # a model that stood still would show that nobody was sampled

    def __init__(
        self, expected_clients: float, noise_multiplier: float, clipping_norm: float
    ) -> None:
        mean = FedAvg(min_train_nodes=0, min_available_nodes=0)
        super().__init__(mean, noise_multiplier, clipping_norm, math.ceil(expected_clients))
        self.expected_clients = expected_clients
        self.unclipped = 0  # how many of the last round's updates were within the norm
        self.missing = 0  # and how many of its clients sent none

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        start = from_record(self.current_arrays)
        cleaned = self._cleaned(replies, start)
        if not cleaned:  # nobody was sampled, and Flower adds its noise only to some reply
            cleaned = [as_reply(start)]
        # Flower divides the sum and the noise by the number of replies, so its step is rescaled.
        self.num_sampled_clients = len(cleaned)
        record, metrics = super().aggregate_train(server_round, cleaned)
        if len(cleaned) != self.expected_clients:
            scale = len(cleaned) / self.expected_clients
            model = views_of(record)
            record = to_record({name: w + scale * (model[name] - w) for name, w in start.items()})
        return record, metrics

    def _cleaned(self, replies: Iterable[Message], start: Arrays) -> list[Message]:
        """A finite model of weight 1 for each reply. Whatever else a client sent is left behind."""
        self.unclipped = self.missing = 0
        cleaned = []
        for reply in replies:
            norm = 0.0 if reply.has_error() else _update_norm(reply, start)
            is_zero = norm == 0 or not math.isfinite(norm)
            if reply.has_error():
                self.missing += 1
            elif is_zero or norm <= self.clipping_norm:
                self.unclipped += 1
            model = start if is_zero else parameters_of(reply)
            cleaned.append(ready_for_clipping(as_reply(model)))
            free_parameters(reply)  # so that memory holds each model only once
        return cleaned


def _update_norm(reply: Message, start: Arrays) -> float:
    return float(np.linalg.norm(flatten(parameter_views(reply)) - flatten(start)))
