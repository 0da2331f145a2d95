"""A few clean examples that the server trains on itself, for rules such as FLTrust."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from flwr.serverapp.strategy import Strategy

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import stream
from fedstudy.federation.messages import copied_to_weights, to_arrays
from fedstudy.federation.server import Server
from fedstudy.federation.wrappers import find_attribute, unwrapped
from fedstudy.training.batches import Examples
from fedstudy.training.engines.plain import Engine
from fedstudy.training.method import Method
from fedstudy.training.trainer import Request, Trainer

WANTED = "server_examples"  # the attribute by which a strategy asks for them


def if_wanted(
    strategy: Strategy,
    clients: Trainer,
    training_set: tuple[np.ndarray, np.ndarray],
    build_examples: Callable[[np.ndarray, np.ndarray], Examples],
) -> "ServerData | None":
    """The server's examples, drawn from the clients', or None if the strategy wants none.

    `training_set` must be as it was before any attack.
    """
    if not (count := find_attribute(strategy, WANTED)):
        return None
    available = np.sort(np.concatenate(clients.members))
    if count > len(available):
        raise UserError(
            f"{WANTED} is {count}, but the clients have only {len(available)} examples to train "
            "on. Lower it"
        )
    chosen = stream(clients.seed, "server data").choice(available, count, replace=False)
    inputs, targets = training_set
    return ServerData(clients, build_examples(inputs[chosen], targets[chosen]))


class ServerData:
    """Trains on the server's `examples` as an ordinary client would."""

    def __init__(self, clients: Trainer, examples: Examples) -> None:
        # It trains as one more client, after the last, so that it has random streams of its own.
        self.number = len(clients.members)
        self.trainer = replace(
            clients,
            examples=examples,
            members=[np.arange(len(examples.targets))] * (self.number + 1),
            method=Method(arguments={"personal": clients.method.personal}),
            engine=Engine(),
        )
        sizes = np.array([len(own) for own in clients.members])
        batches = np.ceil(sizes / clients.training["batch_size"]).mean()
        self.steps = clients.training.get("steps") or round(clients.training["epochs"] * batches)

    def train(self, server: Server, round_number: int) -> None:
        """Take as many steps as the average client, and hand the strategy its `server_model`."""
        device = self.trainer.examples.inputs.device
        parameters = copied_to_weights(server.parameters, device)
        buffers = copied_to_weights(server.buffers, device)
        config = {"steps": self.steps, "epochs": 0}
        trained = self.trainer.train(
            Request(self.number, round_number, parameters, buffers, config)
        )
        for strategy in unwrapped(server.strategy):
            if hasattr(strategy, WANTED):
                vars(strategy)["server_model"] = to_arrays(trained.parameters)
