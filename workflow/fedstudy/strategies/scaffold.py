"""SCAFFOLD, with its second way of updating control variates (Karimireddy et al., 2020)."""

from collections.abc import Iterable

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Message
from flwr.serverapp import Grid

from fedstudy.federation.messages import Arrays, from_record, to_record
from fedstudy.federation.server import Setting
from fedstudy.strategies.common import ANY_NODES, Aggregate, FromStart, weigh_equally
from fedstudy.training.client import Client, Weights

CONTROL = "control"


class ScaffoldClient(Client):
    """g <- g + c - c_i in each of K steps; then c_i <- c_i - c + (w0 - w) / (K lr)."""

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        for name, gradient in gradients.items():
            gradient += self.received[CONTROL][name] - self.state.get(name, 0)

    def update(self, weights: Weights) -> Weights:
        self.reply[CONTROL] = {}
        for name, control in self.received[CONTROL].items():
            change = (self.start[name] - weights[name]) / (self.steps * self.training.lr) - control
            self.reply[CONTROL][name] = change
            self.state[name] = self.state.get(name, torch.zeros_like(change)) + change
        return weights


class Scaffold(FromStart):
    """w <- w + rate * mean(w_i - w);  c <- c + sum(changes in c_i) / all clients."""

    def __init__(self, setting: Setting, server_learning_rate: float) -> None:
        super().__init__(**ANY_NODES)
        self.clients, self.rate = setting.clients, server_learning_rate
        self.control: Arrays = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self.control = self.control or {n: np.zeros_like(a) for n, a in self.start_arrays.items()}
        record = to_record(self.control)
        for message in messages:
            message.content[CONTROL] = record
        return messages

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Aggregate:
        replies = list(replies)
        for reply in replies:
            for name, change in from_record(reply.content.pop(CONTROL)).items():
                self.control[name] += change / self.clients
        weigh_equally(replies)
        record, metrics = super().aggregate_train(server_round, replies)
        mean = from_record(record)
        stepped = {n: a + self.rate * (mean[n] - a) for n, a in self.start_arrays.items()}
        return to_record(stepped), metrics
