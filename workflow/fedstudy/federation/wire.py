"""What stands in for Flower's runtime. The only file that touches Flower's internals."""

import logging
from dataclasses import dataclass, field
from time import perf_counter

from flwr.app import Message
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.task_identity import TaskIdentity

from fedstudy.core.errors import UserError

SERVER_NODE = 1
FIRST_NODE = 2  # of client 0
PATIENCE_SECONDS = 3


def act_as_server() -> None:
    TaskIdentity.run_id = TaskIdentity.task_id = 1
    TaskIdentity.node_id = SERVER_NODE
    logging.getLogger("flwr").setLevel(logging.WARNING)


@dataclass
class Roster:
    """The part of a Grid that strategies use: the nodes of this round's clients."""

    clients: list[int]
    first_asked: float | None = field(default=None, init=False)
    times_asked: int = field(default=0, init=False)

    def get_node_ids(self) -> list[int]:
        self.first_asked = self.first_asked or perf_counter()
        self.times_asked += 1
        if self.times_asked > 4 and perf_counter() - self.first_asked > PATIENCE_SECONDS:
            raise UserError(
                f"the strategy waits for more than the round's {len(self.clients)} clients. "
                "Lower its min_available_nodes and min_train_nodes, or add clients."
            )
        return [FIRST_NODE + client for client in self.clients]


def transmit(messages: list[Message]) -> tuple[list[Message], int, float]:
    """Encode and decode as Flower's gRPC transport does: (what arrives, bytes, seconds)."""
    began, size, arrived = perf_counter(), 0, []
    for message in messages:
        with no_object_id_recompute():
            parts = {key: part.deflate() for key, part in get_all_nested_objects(message).items()}
            root = message.object_id
        size += sum(map(len, parts.values()))
        decoded = inflate_object_from_contents(root, parts)
        assert isinstance(decoded, Message)
        arrived.append(decoded)
    return arrived, size, perf_counter() - began
