"""Differential privacy at the server, with a fixed clip norm."""

import math
from collections.abc import Iterable

from flwr.app import Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAvg

from fedstudy.federation.messages import (
    METRICS,
    PARAMETERS,
    WEIGHT,
    Arrays,
    free_parameters,
    from_record,
    parameters_of,
    to_record,
)
from fedstudy.strategies.clipping import TINY, barely_moved, update_norm
from fedstudy.strategies.common import ANY_NODES, Aggregate


class FixedClipping(DifferentialPrivacyServerSideFixedClipping):
    """DP-FedAvg (McMahan et al., 2018), for z = `noise_multiplier` and C = `clipping_norm`.

        w <- w + mean_i clip(w_i - w, C) + N(0, (z C / n)^2)

    The noise hides a change of C / n. So clients have equal weight, and an update that is missing
    or not finite counts as zero.
    """

    def __init__(
        self, num_sampled_clients: int, noise_multiplier: float, clipping_norm: float
    ) -> None:
        super().__init__(FedAvg(**ANY_NODES), noise_multiplier, clipping_norm, num_sampled_clients)
        self.unclipped = 0  # how many of the last round's updates were within the norm
        self.missing = 0  # and how many of its clients sent none

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        start = from_record(self.current_arrays)
        self.unclipped = self.missing = 0
        cleaned = []
        for reply in replies:
            norm = 0.0 if reply.has_error() else update_norm(reply, start)
            is_zero = norm < TINY or not math.isfinite(norm)
            if reply.has_error():
                self.missing += 1
            elif is_zero or norm <= self.clipping_norm:
                self.unclipped += 1
            cleaned.append(
                _equally_weighted(barely_moved(start) if is_zero else parameters_of(reply))
            )
            free_parameters(reply)  # so that memory holds each model only once
        return super().aggregate_train(server_round, cleaned)


def _equally_weighted(parameters: Arrays) -> Message:
    content = RecordDict({PARAMETERS: to_record(parameters), METRICS: MetricRecord({WEIGHT: 1})})
    return Message(content, dst_node_id=0, message_type="train")
