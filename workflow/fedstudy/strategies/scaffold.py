"""Control variates that correct each client's drift."""

from collections.abc import Iterable

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from fedstudy.federation.messages import from_record, to_record
from fedstudy.strategies.client_mean import ClientMean
from fedstudy.strategies.common import Aggregate, Rule
from fedstudy.training.client import Client, Weights

CONTROL = "control"
LEAST_RATE = 1e-30  # a long decay can end at zero, which the update of c_i divides by


class ScaffoldClient(Client):
    """Keeps its control variate c_i in `state`, and receives the server's c.

    Each of K steps of SGD is followed by w_i <- w_i - lr (c - c_i), so the correction stays out of
    the momentum, as in NIID-Bench (Li et al., 2022). Then c_i <- c_i - c + (w - w_i) / (K lr).
    """

    def __init__(self) -> None:
        self._corrections: Weights = {}

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        for name, gradient in gradients.items():
            if name in self._corrections:  # momentum carries the rest over from the last step
                gradient.add_(self._corrections[name], alpha=1 - self.training.momentum)
            else:
                self._corrections[name] = self.received[CONTROL][name] - self.state.get(name, 0)
                gradient += self._corrections[name]

    def update(self, weights: Weights) -> Weights:
        summed_rates = max(self.steps * self.training.lr, LEAST_RATE)
        self.reply[CONTROL] = {}
        for name, control in self.received[CONTROL].items():
            change = (self.start[name] - weights[name]) / summed_rates - control
            self.reply[CONTROL][name] = change
            self.state[name] = self.state.get(name, 0) + change
        return weights


class Scaffold(Rule):
    """SCAFFOLD (Karimireddy et al., 2020), with the paper's second way of updating c_i.

    w <- w + server_learning_rate * (the mean of w_i - w over the round's clients)
    c <- the mean of c_i over all clients
    """

    def __init__(self, num_clients: int, server_learning_rate: float) -> None:
        super().__init__()
        self.rate = server_learning_rate
        self.controls = ClientMean(num_clients)

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(super().configure_train(server_round, arrays, config, grid))
        control = self.controls.mean()
        record = to_record(control or {n: np.zeros_like(w) for n, w in self.start_arrays.items()})
        for message in messages:
            message.content[CONTROL] = record
        return messages

    def combine(self, server_round: int, replies: list[Message]) -> Aggregate:
        for reply in replies:
            self.controls.add(reply, from_record(reply.content.pop(CONTROL)))
        record, metrics = super().combine(server_round, replies)
        mean = from_record(record)
        stepped = {name: w + self.rate * (mean[name] - w) for name, w in self.start_arrays.items()}
        return to_record(stepped), metrics
