"""A made-up method: the server keeps a running average, and clients send a bit for each weight."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from flwr.app import Array, ArrayRecord, Message
from flwr.serverapp.strategy import FedAvg
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from fedstudy.federation.compression import Compressor
from fedstudy.training.client import Client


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


class SoftLabels(Client):
    """Trains towards labels that give a share of their weight to the other classes."""

    share: float = 0.1

    def objective(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(model(inputs), targets, label_smoothing=self.share)


class Signs(Compressor):
    """Sends one bit for each value of an update, and their mean size. The rest is fed back."""

    def encode(self, update: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"is_positive": np.packbits(update > 0), "scale": np.abs(update).mean(keepdims=True)}

    def decode(self, sent: dict[str, np.ndarray], size: int) -> np.ndarray:
        is_positive = np.unpackbits(sent["is_positive"], count=size)
        return np.where(is_positive, sent["scale"], -sent["scale"])
