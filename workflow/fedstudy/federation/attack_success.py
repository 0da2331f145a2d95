"""Measure how often the global model gives the answers that attackers want."""

import numpy as np
from torch import nn

from fedstudy.core.errors import UserError
from fedstudy.training.batches import Examples
from fedstudy.training.evaluation import predict
from fedstudy.training.tasks import Task


def attack_success(model: nn.Module, task: Task, goal: Examples) -> float:
    """`goal` has the inputs and the wanted answers that the attack's own `goal` gave."""
    everything = np.arange(len(goal.targets))
    measured = task.measure_condensed(*predict(model, task, goal, everything, condense=True))
    if "accuracy" not in measured:
        raise UserError("an attack's goal needs answers that are right or wrong, so no regression")
    return measured["accuracy"]
