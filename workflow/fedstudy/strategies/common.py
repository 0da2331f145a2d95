"""What several methods share."""

from collections.abc import Iterable
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from fedstudy.federation.messages import Arrays, from_record, successful

Aggregate = tuple[ArrayRecord | None, MetricRecord | None]

# Without these, Flower waits for ever for a second node.
ANY_NODES: dict[str, Any] = {"min_train_nodes": 1, "min_available_nodes": 1}


class Rule(FedAvg):
    """A base for our own rules. It leaves out failed replies, and hands the rest to `combine`.

    `start_arrays` holds the global parameters that the round began with.
    """

    start_arrays: Arrays

    def __init__(self) -> None:
        super().__init__(**ANY_NODES)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.start_arrays = from_record(arrays)
        return super().configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        answers = successful(list(replies))
        return self.combine(server_round, answers) if answers else (None, None)

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        """The new global model. Unless overridden, this is the Flower strategy's own rule."""
        return super().aggregate_train(server_round, replies)
