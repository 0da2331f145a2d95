"""A server's optimiser on top of any rule."""

from collections.abc import Callable, Iterable
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg, Strategy

from fedstudy.federation.messages import as_reply, views_of
from fedstudy.strategies.common import Aggregate
from fedstudy.strategies.fedadagrad import fedadagrad
from fedstudy.strategies.fedadam import fedadam
from fedstudy.strategies.fedavgm import fedavgm
from fedstudy.strategies.fedyogi import fedyogi
from fedstudy.strategies.wrapper import Wrapper

OPTIMIZERS: dict[str, Callable[..., FedAvg]] = {
    "fedavgm": fedavgm,
    "fedadam": fedadam,
    "fedadagrad": fedadagrad,
    "fedyogi": fedyogi,
}


class ServerOptimizer(Wrapper):
    """Steps along the update that `strategy` arrives at (Reddi et al., 2021).

    The optimiser is the Flower strategy of this `kind`, and gets that model as its only reply.
    It never sees a client's own update, so a rule's privacy holds for what it makes of it.
    """

    def __init__(self, strategy: Strategy, kind: str, **arguments: Any) -> None:
        super().__init__(strategy)
        self.optimizer = OPTIMIZERS[kind](**arguments)
        # Its configure_train is called only to show it the round's model, and must sample nobody.
        self.optimizer.fraction_train = 0.0

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        self.names = list(arrays)
        self.optimizer.configure_train(server_round, ArrayRecord(dict(arrays)), config, grid)
        return self.strategy.configure_train(server_round, arrays, config, grid)

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        record, metrics = self.strategy.aggregate_train(server_round, replies)
        if record is None or set(record) != set(self.names):
            return record, metrics  # the server skips the round, or reports the strategy's mistake
        model = views_of(record)
        in_order = {name: model[name] for name in self.names}  # FedAvgM pairs arrays by position
        return self.optimizer.aggregate_train(server_round, [as_reply(in_order)])[0], metrics
