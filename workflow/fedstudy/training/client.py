"""The client's side of a method. Subclass `Client` and override the hooks that you need."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
from torch import Tensor

from fedstudy.core.settings import TrainingSettings

Weights = dict[str, Tensor]


@dataclass
class Client:
    """One client in one round. Only `state` outlives the round, and it is checkpointed."""

    number: int
    start: Weights  # the global parameters that this round began with
    config: dict[str, Any]  # the strategy's ConfigRecord
    training: TrainingSettings
    steps: int  # optimiser steps that this round will take
    state: Weights = field(default_factory=dict)
    received: dict[str, Weights] = field(default_factory=dict)  # the strategy's other ArrayRecords
    reply: dict[str, Weights] = field(default_factory=dict)  # other ArrayRecords to send back
    metrics: dict[str, float] = field(default_factory=dict)  # added to the reply's MetricRecord

    # True promises that `gradient` works on many clients stacked along a first axis, reads only
    # `start` and `config` (less its round), and that `loss` is left alone. It is not inherited.
    stackable: ClassVar[bool] = True

    def loss(self, loss: Tensor, weights: Weights) -> Tensor:
        """What to minimise, given a batch's mean cross-entropy."""
        return loss

    def gradient(self, gradients: Weights, weights: Weights) -> None:
        """Change `gradients` in place, before the optimiser's step."""

    def update(self, weights: Weights) -> Weights:
        """The parameters to send, given the trained ones."""
        return weights


@dataclass(frozen=True)
class Task:
    client: Client
    buffers: Weights
    batches: list[np.ndarray]  # of draws
    seed: int  # for dropout and the like


@dataclass(frozen=True)
class Trained:
    parameters: Weights
    buffers: Weights
    loss: float  # mean cross-entropy over the batches
