"""A made-up method with both sides: the server keeps a running average, and clients send little."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, Message
from flwr.serverapp.strategy import FedAvg

from fedstudy.training.client import Client, Weights


class SmoothedAvg(FedAvg):
    """The global model is an exponential average of each round's FedAvg."""

    def __init__(self, smoothing: float) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.average: dict[str, np.ndarray] = {}  # attributes are checkpointed

    def aggregate_train(self, server_round: int, replies: Iterable[Message]) -> Any:
        arrays, metrics = super().aggregate_train(server_round, replies)
        for name, array in arrays.items():
            new = array.numpy()
            self.average[name] = new + self.smoothing * (self.average.get(name, new) - new)
        return ArrayRecord({name: Array(a) for name, a in self.average.items()}), metrics


class TopTenth(Client):
    """Applies the largest tenth of each layer's update, and saves the rest for later rounds."""

    def update(self, weights: Weights) -> Weights:
        sent = {}
        for name, weight in weights.items():
            change = weight - self.start[name] + self.state.get(name, 0)
            kept = torch.where(change.abs() >= change.abs().quantile(0.9), change, 0)
            self.state[name] = change - kept
            sent[name] = self.start[name] + kept
        return sent
