"""What every contestant trains: FedAvg with client Adam, crop and flip, and a test each round."""

import runpy
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedstudy.data.store import Dataset, Partition
from fedstudy.training import models

PLUGINS = Path(__file__).parents[1] / "studies" / "plugins" / "models.py"


@dataclass(frozen=True)
class Case:
    model: str
    distribution: str
    clients: int = 10
    batch: int = 64

    @property
    def shape(self) -> tuple[int, int, int]:
        return (3, 32, 32) if self.model == "cifar-cnn" else (1, 28, 28)

    @property
    def mean(self) -> float:
        return 0.5 if self.model == "cifar-cnn" else 0.1307

    @property
    def std(self) -> float:
        return 0.5 if self.model == "cifar-cnn" else 0.3081

    def factory(self) -> object:
        built_in = getattr(models, self.model.replace("-", "_"), None)
        return built_in or runpy.run_path(str(PLUGINS))[self.model]

    def usual_model(self) -> nn.Module:
        """With ReLU before pooling, as Flower's examples have it."""
        torch.manual_seed(0)
        model = self.factory()(self.shape, 10)
        for index in range(len(model) - 1):
            if isinstance(model[index], nn.MaxPool2d) and isinstance(model[index + 1], nn.ReLU):
                model[index], model[index + 1] = model[index + 1], model[index]
        model.eval()(torch.zeros(1, *self.shape))
        return model.train()


PAPER = {
    "mnist-iid": Case("mnist-cnn", "iid"),
    "mnist-dirichlet": Case("mnist-cnn", "dirichlet"),
    "mnist-20-clients": Case("mnist-cnn", "dirichlet", clients=20),
    "cifar-iid": Case("cifar-cnn", "iid"),
    "cifar-dirichlet": Case("cifar-cnn", "dirichlet"),
}
CASES = PAPER | {
    "mnist-200-clients": Case("mnist-cnn", "dirichlet", clients=200),
    "cifar-batch-16": Case("cifar-cnn", "dirichlet", batch=16),
    "batch-norm": Case("batch_norm_cnn", "iid"),
}


@dataclass(frozen=True)
class Data:
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    members: list[np.ndarray]  # each client's training examples


def load_data(dataset: str, partition: str) -> Data:
    arrays, members = (
        Dataset.open(Path(dataset)),
        Partition.open(Path(partition)).examples(held_out=False),
    )
    return Data(
        arrays.train_images, arrays.train_labels, arrays.test_images, arrays.test_labels, members
    )


def read_arguments() -> tuple[Case, Data, int]:
    """A contestant is started with CASE ROUNDS DATASET PARTITION, and one thread."""
    torch.set_num_threads(1)
    return CASES[sys.argv[1]], load_data(*sys.argv[3:]), int(sys.argv[2])
