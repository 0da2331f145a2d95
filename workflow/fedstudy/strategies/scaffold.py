"""Control variates that correct each client's drift."""

from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from fedstudy.federation.messages import Arrays, from_record, to_record
from fedstudy.strategies.common import Aggregate, Rule, weigh_equally
from fedstudy.training.client import Client, Weights

CONTROL = "control"


class ScaffoldClient(Client):
    """Keeps its control variate c_i in `state`, and receives the server's c.

    In each of K steps, g <- g + c - c_i. Afterwards, c_i <- c_i - c + (w - w_i) / (K lr).
    """

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        for name, gradient in gradients.items():
            gradient += self.received[CONTROL][name] - self.state.get(name, 0)

    def update(self, weights: Weights) -> Weights:
        self.reply[CONTROL] = {}
        for name, control in self.received[CONTROL].items():
            change = (self.start[name] - weights[name]) / (self.steps * self.training.lr) - control
            self.reply[CONTROL][name] = change
            self.state[name] = self.state.get(name, 0) + change
        return weights


class Scaffold(Rule):
    """SCAFFOLD (Karimireddy et al., 2020), with the paper's second way of updating c_i.

    w <- w + server_learning_rate * mean(w_i - w)
    c <- c + sum(changes in c_i) / num_clients
    """

    def __init__(self, num_clients: int, server_learning_rate: float) -> None:
        super().__init__()
        self.num_clients = num_clients
        self.rate = server_learning_rate
        self.control: Arrays = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self.control = self.control or {n: np.zeros_like(w) for n, w in self.start_arrays.items()}
        record = to_record(self.control)
        for message in messages:
            message.content[CONTROL] = record
        return messages

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        for reply in replies:
            for name, change in from_record(reply.content.pop(CONTROL)).items():
                self.control[name] += change / self.num_clients
        weigh_equally(replies)
        record, metrics = super().combine(server_round, replies)
        mean = from_record(record)
        stepped = {name: w + self.rate * (mean[name] - w) for name, w in self.start_arrays.items()}
        return to_record(stepped), metrics
