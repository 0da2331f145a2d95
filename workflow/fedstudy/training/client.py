"""The client's side of a method: subclass `Client`, and override as little as you need."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from fedstudy.core.settings import TrainingSettings

if TYPE_CHECKING:
    from fedstudy.training.batches import Batches
    from fedstudy.training.tasks import Task

Weights = dict[str, Tensor]


class DropOut(Exception):  # noqa: N818 - an event, not an error
    """Raise this in a client to miss a round. The strategy gets Flower's error reply."""


class Client:
    """One client in one round. As it stands, it trains as in FedAvg.

    A subclass's annotated attributes are its arguments, which a study can set and tune. A new
    object is made every round: only what is in `state` lasts, and it is checkpointed.
    """

    # fedstudy sets these before any method is called.
    number: int  # which client this is, from 0
    round: int  # from 1
    start: Weights  # the global parameters that the round began with
    label_counts: Tensor  # of this client's training examples, by class
    last_layer: str  # the name of the last layer with parameters that the model runs
    steps: int  # the number of batches in this round
    config: dict[str, Any]  # the training settings, and all else in the strategy's ConfigRecord
    state: dict[str, Any]  # what this client keeps between rounds
    received: dict[str, Weights]  # the strategy's further ArrayRecords, by name
    reply: dict[str, Any]  # further weights, or Flower records, to send back by name
    metrics: dict[str, Any]  # numbers for the strategy and for rounds.csv
    _task: "Task"
    _settings: TrainingSettings

    # Parameters and buffers that never leave the client: patterns of their names, "batch-norm"
    # or "last-layer".
    personal: Sequence[str] = ()

    @property
    def training(self) -> TrainingSettings:
        """This round's training settings: the study's, with any changes by the strategy.

        `lr` is this round's own, after `lr_decay` and the cosine schedule.
        """
        for key in vars(self._settings):
            self.config.get(key)  # counts as reading what the strategy asked for
        return self._settings

    def fit(self, model: nn.Module, batches: "Batches") -> None:
        """Train `model` in place. It holds the global weights, and is in training mode."""
        optimizer = self.make_optimizer(model)
        for inputs, targets in batches:
            self.step(model, inputs, targets, optimizer)

    def step(
        self, model: nn.Module, inputs: Tensor, targets: Tensor, optimizer: torch.optim.Optimizer
    ) -> None:
        """Learn from one batch."""
        optimizer.zero_grad()
        self.objective(model, inputs, targets).backward()
        optimizer.step()

    def objective(self, model: nn.Module, inputs: Tensor, targets: Tensor) -> Tensor:
        """A batch's loss."""
        loss = self._task.loss(self.scores(model(inputs)), targets)
        if not overrides(self, "loss"):  # collecting the weights takes time
            return loss
        weights: Weights = {name: w for name, w in model.named_parameters() if name in self.start}
        return self.loss(loss, weights)

    def personalize(self, model: nn.Module, batches: "Batches") -> nn.Module | None:
        """The model that this client is tested with after the last round.

        `model` holds the final global weights and this client's personal ones. Change it in place,
        or return another.
        """
        return model

    def loss(self, loss: Tensor, weights: Weights) -> Tensor:
        """What to minimise, given a batch's ordinary loss."""
        return loss

    def gradient(self, gradients: Weights, weights: Weights) -> Weights | None:
        """Change `gradients`, or return others, before an optimiser steps the model to be sent."""

    def update(self, weights: Weights) -> Weights:
        """The parameters to send, given the trained ones."""
        return weights

    def scores(self, outputs: Any) -> Tensor:
        """The class scores among what a model returned, which may include features too."""
        return self._task.scores(outputs)

    def task_loss(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The task's ordinary loss: cross-entropy or, for regression, the squared error."""
        return self._task.loss(scores, targets)

    def make_optimizer(self, model: nn.Module | Iterable[Any]) -> torch.optim.Optimizer:
        """A new optimiser with this round's settings, for a model or some of its parameters."""
        parameters = model.parameters() if isinstance(model, nn.Module) else model
        return torch_optimizer(parameters, self.training)


def torch_optimizer(parameters: Iterable[Any], settings: TrainingSettings) -> torch.optim.Optimizer:
    if settings.optimizer == "adam":
        return torch.optim.Adam(parameters, settings.lr, weight_decay=settings.weight_decay)
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(parameters, settings.lr, weight_decay=settings.weight_decay)
    return torch.optim.SGD(
        parameters, settings.lr, momentum=settings.momentum, weight_decay=settings.weight_decay
    )


def overrides(client: Client | type[Client], *methods: str) -> bool:
    """Whether a client has its own version of any of these methods."""
    cls = client if isinstance(client, type) else type(client)
    return any(getattr(cls, name) is not getattr(Client, name) for name in methods)
