"""A run's server, clients and test set, put together from its spec."""

import math
from typing import Any

import numpy as np
import torch
from flwr.app import ConfigRecord
from flwr.serverapp.strategy import Strategy

from fedstudy.core.errors import UserError
from fedstudy.core.loading import load_part
from fedstudy.core.randomness import derived_seed
from fedstudy.core.specs import RunSpec
from fedstudy.data.store import Dataset, Partition
from fedstudy.federation.clients import Clients, to_arrays, to_weights
from fedstudy.federation.messages import Arrays, is_finite
from fedstudy.federation.server import Adversary, Server, Setting, seed_globals
from fedstudy.federation.wire import act_as_server
from fedstudy.training.batches import Images
from fedstudy.training.client import Client
from fedstudy.training.network import Network, build_model
from fedstudy.training.trainer import Trainer


class Simulation:
    def __init__(
        self, spec: RunSpec, dataset: Dataset, partition: Partition, device: torch.device
    ) -> None:
        act_as_server()
        self.spec, self.dataset, self.partition, self.device = spec, dataset, partition, device
        self.train_images = Images(dataset.train_inputs, spec.inputs, device)
        self.test_images = Images(dataset.test_inputs, spec.inputs, device)
        classes, seed = len(dataset.classes), derived_seed(spec.seed, "model")
        seed_globals(seed)  # plug-ins may draw as they are built
        model = build_model(load_part(spec.model), self.train_images.shape, classes, seed)
        self.network = Network(model, self.train_images, fused=device.type == "cpu")
        strategy = build_strategy(spec)
        parameters, buffers = to_arrays(self.network.parameters), to_arrays(self.network.buffers)
        self.server = Server(strategy, parameters, buffers, ConfigRecord())
        examples = partition.examples(held_out=False)
        labels = [dataset.train_labels[own] for own in examples]
        self.adversary: Adversary | None = None
        if spec.attack:
            self.adversary = load_part(spec.attack)(
                len(examples), spec.seed, **spec.attack.arguments
            )
            assert self.adversary is not None
            labels = self.adversary.relabel(labels, classes)
        trainer = Trainer(
            self.network, self.train_images, spec.training, lockstep=device.type == "cuda"
        )
        self.clients = Clients(trainer, examples, labels, spec.seed, client_class(spec))

    @property
    def model(self) -> Arrays:
        return self.server.parameters | self.server.buffers

    @property
    def state(self) -> tuple[Server, dict[int, Arrays]]:
        """Everything that one round hands to the next."""
        return self.server, self.clients.states

    @state.setter
    def state(self, state: tuple[Server, dict[int, Arrays]]) -> None:
        self.server, self.clients.states = state

    def play_round(self, number: int) -> dict[str, Any]:
        """One row of the run's record. Round 0 only tests the initial model."""
        measured = {}
        if number > 0:
            with np.errstate(all="ignore"):  # divergence is a result
                measured = self.server.play_round(
                    number, self.clients, self.spec.sampled, self.adversary
                )
        loss, predicted = self._test()
        # A buffer may hold infinity on purpose, as an attention mask does.
        diverged = not (math.isfinite(loss) and is_finite(self.server.parameters))
        return {
            "round": number,
            "accuracy": float(np.mean(predicted == self.dataset.test_labels)),
            "loss": math.inf if diverged else loss,
            "diverged": diverged,
            **measured,
        }

    def final_measures(self) -> dict[str, Any]:
        confusion = np.zeros((len(self.dataset.classes),) * 2, np.int64)
        np.add.at(confusion, (self.dataset.test_labels, self._test()[1]), 1)
        labels, held_out = self.dataset.train_labels, self.partition.examples(held_out=True)
        accuracies = [
            float(np.mean(self.network.evaluate(self.train_images, own, labels)[1] == labels[own]))
            if len(own)
            else None
            for own in held_out
        ]
        return {
            "confusion": confusion.tolist(),
            "holdout_accuracy": accuracies,
            "holdout_size": [len(own) for own in held_out],
        }

    def _test(self) -> tuple[float, np.ndarray]:
        self.network.load(to_weights(self.model, self.device))
        torch.manual_seed(derived_seed(self.spec.seed, "test"))
        labels = self.dataset.test_labels
        return self.network.evaluate(self.test_images, np.arange(len(labels)), labels)


def build_strategy(spec: RunSpec) -> Strategy:
    build = load_part(spec.strategy)
    setting = [] if spec.strategy.plugin else [Setting(spec.partition.clients, spec.sampled)]
    strategy = build(*setting, **spec.strategy.arguments)
    if not isinstance(strategy, Strategy):
        raise UserError(f"{spec.strategy.name} must be a flwr.serverapp.strategy.Strategy")
    return strategy


def client_class(spec: RunSpec) -> type[Client]:
    if spec.client:
        method = load_part(spec.client)
        if not (isinstance(method, type) and issubclass(method, Client)):
            raise UserError(
                f"{spec.client.name} must be a subclass of fedstudy.training.client.Client"
            )
        return method
    return Client
