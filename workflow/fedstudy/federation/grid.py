"""Flower's Grid, for clients that live in this process."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from fedstudy.core.errors import UserError, during
from fedstudy.federation.compression import Uplink
from fedstudy.federation.idle_clients import IdleClients
from fedstudy.federation.messages import free_parameters
from fedstudy.federation.transport import deliver
from fedstudy.federation.wire import FIRST_NODE, act_as_server, is_drop_out

# A strategy that asks for the nodes more often and for longer than this is waiting for more.
PATIENCE_CALLS = 4
PATIENCE_SECONDS = 3
Exchange = list[tuple[int, Message]]  # messages, each with the number of its client


@dataclass
class Traffic:
    """What the grid has measured since a round began. The names are columns of rounds.csv."""

    train_time: float = 0.0
    comm_time: float = 0.0
    bytes_down: int = 0
    bytes_up: int = 0


class LocalGrid(Grid):
    """Delivers each message, measures its cost in Flower's format, and has a ClientApp answer it.

    `before_answering` sees each batch of messages first, so that clients can train together.
    `tamper` may change each batch of replies on their way back, and is not timed.
    `uplink` then compresses them, which counts as communication.
    """

    def __init__(
        self,
        app: ClientApp,
        clients: int,
        before_answering: Callable[[Exchange], None] = lambda _: None,
        tamper: Callable[[Exchange], None] = lambda _: None,
        uplink: Uplink | None = None,
    ) -> None:
        self._run = act_as_server()
        self.app = app
        self.clients = clients
        self.before_answering = before_answering
        self.tamper = tamper
        self.uplink = uplink
        self.states = IdleClients()
        self._waiting: dict[str, Message] = {}
        self.begin_round(range(clients))

    def begin_round(self, online: Iterable[int]) -> None:
        """From now on a strategy finds only these clients, and measuring starts anew."""
        self.online = list(online)
        self.traffic = Traffic()
        self._asked_at: list[float] = []

    @contextmanager
    def context_of(self, client: int) -> Iterator[Context]:
        """What the client leaves in the context's state is kept for its next turn."""
        node_config: Any = {"partition-id": client, "num-partitions": self.clients}
        state = self.states.get(client) or RecordDict()
        context = Context(self.run.run_id, FIRST_NODE + client, node_config, state, run_config={})
        yield context
        self.states.keep(client, context.state)

    @property
    def run(self) -> Any:
        return self._run

    def set_run(self, run: Any) -> None:
        self._run = run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> list[int]:
        """Flower's strategies ask once a second until there are enough, which would be for ever."""
        self._asked_at.append(perf_counter())
        waited = self._asked_at[-1] - self._asked_at[0]
        if len(self._asked_at) > PATIENCE_CALLS and waited > PATIENCE_SECONDS:
            raise UserError(
                f"the strategy waits for more than the round's {len(self.online)} clients. "
                "Lower its min_available_nodes, min_train_nodes and min_evaluate_nodes, or add "
                "clients."
            )
        return [FIRST_NODE + client for client in self.online]

    def push_messages(self, messages: Iterable[Message]) -> list[str]:
        self._asked_at.clear()
        messages = list(messages)
        for message in messages:
            if not 0 <= message.metadata.dst_node_id - FIRST_NODE < self.clients:
                raise UserError(
                    f"the strategy wrote to node {message.metadata.dst_node_id}, which does not "
                    "exist. Take the ids from grid.get_node_ids()"
                )
        delivery = deliver(messages)
        self.traffic.bytes_down += delivery.size
        self.traffic.comm_time += delivery.seconds
        by_id = {message.metadata.message_id: message for message in delivery.messages}
        self._waiting |= by_id
        return list(by_id)

    def pull_messages(
        self,
        reply_to_message_ids: Iterable[str] | None = None,
        *,
        message_ids: Iterable[str] | None = None,
    ) -> list[Message]:
        """Flower has two names for the one argument. Without it, all messages are answered."""
        wanted = message_ids if reply_to_message_ids is None else reply_to_message_ids
        if wanted is None:
            wanted = list(self._waiting)
        messages = [self._waiting.pop(id_) for id_ in wanted if id_ in self._waiting]
        requests = [(message.metadata.dst_node_id - FIRST_NODE, message) for message in messages]
        began = perf_counter()
        self.before_answering(requests)
        replies = [(client, self._answer(client, message)) for client, message in requests]
        self.traffic.train_time += perf_counter() - began
        self.tamper(replies)
        return self._send_back(requests, [reply for _, reply in replies])

    def _send_back(self, requests: Exchange, replies: list[Message]) -> list[Message]:
        began = perf_counter()
        if self.uplink:
            for (client, request), reply in zip(requests, replies, strict=True):
                with self.context_of(client) as context:
                    self.uplink.compress(client, request, reply, context.state)
        self.traffic.comm_time += perf_counter() - began
        delivery = deliver(replies)
        self.traffic.bytes_up += delivery.size
        for reply in replies:  # the delivered copies take their place
            free_parameters(reply)
        began = perf_counter()
        if self.uplink:
            for (_, request), reply in zip(requests, delivery.messages, strict=True):
                self.uplink.expand(request, reply)
        self.traffic.comm_time += delivery.seconds + perf_counter() - began
        return delivery.messages

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        """Every client answers, however long it takes, so results never depend on the machine."""
        return self.pull_messages(self.push_messages(messages))

    def _answer(self, client: int, message: Message) -> Message:
        """Flower would turn a client's fault into an error reply, and silently go on without it."""
        with during(f"client {client}"), self.context_of(client) as context:
            reply = self.app(message, context)
            if reply.has_error() and not is_drop_out(reply):
                raise UserError(str(reply.error.reason))
        return reply
