"""Flower's adaptive clipping as it ships, for comparison with results that used it."""

from collections.abc import Iterable
from typing import Any

from flwr.app import Message
from flwr.serverapp.strategy import DifferentialPrivacyServerSideAdaptiveClipping, FedAvg

from fedstudy.federation.messages import from_record, set_parameters, successful
from fedstudy.strategies.clipping import LEAST_NORM, barely_moved, update_norm
from fedstudy.strategies.common import ANY_NODES, Aggregate


class FlowerAdaptiveClipping(DifferentialPrivacyServerSideAdaptiveClipping):
    """Flower 1.42's version of Andrew et al. (2021), with the arguments of `AdaptiveClipping`.

    It counts the clipped updates where the rule needs the unclipped ones, so its clip norm moves
    the wrong way. It has no privacy guarantee.
    """

    def __init__(self, num_sampled_clients: int, **arguments: Any) -> None:
        super().__init__(FedAvg(**ANY_NODES), num_sampled_clients=num_sampled_clients, **arguments)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        start = from_record(self.current_arrays)
        for reply in successful(replies):
            if update_norm(reply, start) < LEAST_NORM:
                set_parameters(reply, barely_moved(start))
        return super().aggregate_train(server_round, replies)
