"""What every contestant trains: FedAvg on one partition, with a test after each round."""

import importlib
import runpy
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedstudy.core.settings import TrainingSettings
from fedstudy.data.store import Dataset, Partition

OWN = Path(__file__).absolute().with_name("models.py")
SHIPPED = OWN.parents[1] / "studies" / "plugins" / "models.py"
CLASSES = 10


@dataclass(frozen=True)
class Source:
    """A dataset's shape, the size of its training set, and how it is normalised."""

    shape: tuple[int, int, int]
    examples: int
    mean: float
    std: float


MNIST = Source((1, 28, 28), 60_000, 0.1307, 0.3081)
CIFAR = Source((3, 32, 32), 50_000, 0.5, 0.5)


@dataclass(frozen=True)
class Case:
    """One federation. The defaults are our first guess at the paper's settings."""

    model: str  # as a study names it
    source: Source = MNIST
    distribution: str = "iid"
    clients: int = 10
    participation: float = 1.0
    training: TrainingSettings = TrainingSettings()  # noqa: RUF009 - it is frozen
    holdout: float = 0.2
    augment: bool = True  # crop and flip
    share: float = 1.0  # of the training and test sets

    @property
    def sampled(self) -> int:
        return round(self.clients * self.participation)

    def factory(self) -> Callable[..., nn.Module]:
        file, _, name = self.model.rpartition(":")
        if file:
            return runpy.run_path(file)[name]
        name = name.replace("-", "_")
        return getattr(importlib.import_module(f"fedstudy.training.models.{name}"), name)

    def usual_model(self) -> nn.Module:
        """With ReLU before pooling, as Flower's examples have it."""
        torch.manual_seed(0)
        model = self.factory()(self.source.shape, CLASSES)
        for index in range(len(model) - 1 if isinstance(model, nn.Sequential) else 0):
            if isinstance(model[index], nn.MaxPool2d) and isinstance(model[index + 1], nn.ReLU):
                model[index], model[index + 1] = model[index + 1], model[index]
        model.eval()(torch.zeros(1, *self.source.shape))  # gives lazy layers their weights
        return model.train()

    def usual_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        kind = torch.optim.Adam if self.training.optimizer == "adam" else torch.optim.SGD
        return kind(model.parameters(), self.training.lr)


def sgd_case(model: str, batch_size: int, **others: object) -> Case:
    """As in McMahan et al. (2017): plain SGD on all the data, without augmentation."""
    training = TrainingSettings("sgd", lr=0.05, batch_size=batch_size)
    return Case(model, training=training, holdout=0.0, augment=False, **others)


PAPER = {
    "mnist-iid": Case("mnist-cnn"),
    "mnist-dirichlet": Case("mnist-cnn", distribution="dirichlet"),
    "mnist-20-clients": Case("mnist-cnn", distribution="dirichlet", clients=20),
    "cifar-iid": Case("cifar-cnn", CIFAR),
    "cifar-dirichlet": Case("cifar-cnn", CIFAR, distribution="dirichlet"),
}
RESNET = sgd_case("resnet18-gn", 50, source=CIFAR, clients=2, share=0.01)
TARGETS = {
    "tutorial-lenet": Case(f"{OWN}:TutorialLeNet"),
    "batch-norm": Case(f"{SHIPPED}:batch_norm_cnn"),
    "mlp-100-clients": sgd_case("mlp", 10, clients=100, participation=0.1),
    "linear-1000-clients": sgd_case("linear", 10, clients=1000),
    "mlp-1000-clients": sgd_case("mlp", 10, clients=1000),
    "own-mlp-1000-clients": sgd_case(f"{OWN}:HandWrittenMlp", 10, clients=1000),
    "resnet": RESNET,
    "resnet-bfloat16": replace(RESNET, training=replace(RESNET.training, precision="bfloat16")),
    "pfl-cifar": sgd_case(f"{OWN}:pfl_cnn", 10, source=CIFAR, clients=1000, participation=0.05),
}
# Nothing was tuned to these.
OTHERS = {
    "mnist-200-clients": Case("mnist-cnn", distribution="dirichlet", clients=200),
    "cifar-batch-16": Case("cifar-cnn", CIFAR, training=TrainingSettings(batch_size=16)),
    "tanh-300-clients": Case(f"{OWN}:tanh_mlp", distribution="dirichlet", clients=300),
    "strided-cnn": Case(f"{OWN}:strided_cnn", clients=30, participation=0.5),
    "linear-one-step": sgd_case("linear", 64, clients=1000),
    "mlp-one-step": sgd_case("mlp", 64, clients=1000),
}
CASES = PAPER | TARGETS | OTHERS


@dataclass(frozen=True)
class Data:
    """Images as (example, height, width, channel), their labels, and who holds which."""

    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    members: list[np.ndarray]  # each client's training examples


def load_data(dataset: str, partition: str) -> Data:
    stored = Dataset.open(Path(dataset))
    members = Partition.open(Path(partition)).examples(held_out=False)
    return Data(
        stored.train_inputs, stored.train_labels, stored.test_inputs, stored.test_labels, members
    )


def read_arguments() -> tuple[Case, Data, int]:
    """A peer is started with CASE ROUNDS DATASET PARTITION."""
    name, rounds, dataset, partition = sys.argv[1:]
    return CASES[name], load_data(dataset, partition), int(rounds)


def report(number: int, rounds: int, accuracy: float) -> None:
    """Say that a round has ended, as fedstudy's jobs do."""
    print(f"round {number}/{rounds}  accuracy {accuracy:.2%}", flush=True)
