"""What several families share."""

from collections.abc import Iterable
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from fedstudy.federation.messages import WEIGHT, Arrays, from_record, metrics_of

Aggregate = tuple[ArrayRecord | None, MetricRecord | None]

# By default Flower waits for ever for a second node.
ANY_NODES: dict[str, Any] = {"min_train_nodes": 1, "min_available_nodes": 1}


class FromStart(FedAvg):
    """FedAvg that remembers the round's global parameters, for rules stated on updates."""

    start_arrays: Arrays

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.start_arrays = from_record(arrays)
        return super().configure_train(server_round, arrays, config, grid)


def weigh_equally(replies: list[Message]) -> None:
    for reply in replies:
        metrics_of(reply)[WEIGHT] = 1
