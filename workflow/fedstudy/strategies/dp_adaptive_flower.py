"""Flower's adaptive clipping as it was at the paper's time, to compare with results from then."""

from collections.abc import Iterable
from typing import Any

from flwr.app import ArrayRecord, Message
from flwr.serverapp.strategy import DifferentialPrivacyServerSideAdaptiveClipping, FedAvg

from fedstudy.strategies.clipped_replies import ready_for_clipping
from fedstudy.strategies.common import ANY_NODES, Aggregate


class FlowerAdaptiveClipping(DifferentialPrivacyServerSideAdaptiveClipping):
    """Flower 1.42's version of Andrew et al. (2021), with the arguments of `AdaptiveClipping`.

    It counts the clipped updates where the rule needs the unclipped ones, so its clip norm moves
    the wrong way. And it scales a round's noise by the next round's norm. It has no privacy
    guarantee. Flower 1.47 has neither fault, so this class puts them back.
    """

    def __init__(self, num_sampled_clients: int, **arguments: Any) -> None:
        super().__init__(FedAvg(**ANY_NODES), num_sampled_clients=num_sampled_clients, **arguments)
        self.clip_norm_lr = -self.clip_norm_lr

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = [ready_for_clipping(reply) for reply in replies]
        arrays, metrics = super().aggregate_train(server_round, replies)
        return super()._add_noise_to_aggregated_arrays(arrays) if arrays else arrays, metrics

    def _add_noise_to_aggregated_arrays(self, aggregated: ArrayRecord) -> ArrayRecord:
        """The noise waits until the clip norm has moved."""
        return aggregated
