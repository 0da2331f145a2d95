"""Train a round's clients: one after another, or in lockstep where that is possible and faster."""

import numpy as np
import torch
from torch.nn import functional

from fedstudy.core.settings import TrainingSettings
from fedstudy.training.batches import LABEL, Images
from fedstudy.training.client import Task, Trained
from fedstudy.training.engines.lockstep import Lockstep, can_stack_clients, can_stack_model
from fedstudy.training.network import Network, copied
from fedstudy.training.optimiser import Optimiser

AUGMENTED_AT_ONCE = 256  # images; enough to spread the calls' cost, few enough for a CPU's cache


class Trainer:
    def __init__(
        self, network: Network, images: Images, settings: TrainingSettings, *, lockstep: bool
    ) -> None:
        self.network, self.images, self.settings = network, images, settings
        self.optimiser = Optimiser(dict(network.parameters), settings)
        stackable = lockstep and can_stack_model(network, images)
        self.lockstep = Lockstep(network, images, settings) if stackable else None

    @property
    def warm_up(self) -> float:
        """Seconds spent so far inside `train` on work that is done only once."""
        return self.lockstep.warm_up if self.lockstep else 0.0

    def train(self, tasks: list[Task]) -> list[Trained]:
        self.network.model.train()
        if self.lockstep and can_stack_clients(tasks):
            return self.lockstep.train(tasks)
        return [self._train_one(task) for task in tasks]

    def _train_one(self, task: Task) -> Trained:
        torch.manual_seed(task.seed)
        self.network.load(task.buffers)
        self.optimiser.restart(task.client.start)
        total = torch.zeros((), device=self.images.device)
        stride = max(1, AUGMENTED_AT_ONCE // self.settings.batch_size)
        for first in range(0, len(task.batches), stride):
            batches = task.batches[first : first + stride]
            draws = torch.from_numpy(np.concatenate(batches)).to(self.images.device)
            sizes = [len(batch) for batch in batches]
            inputs = self.images.augmented(draws).split(sizes)
            for images, labels in zip(inputs, draws[:, LABEL].split(sizes), strict=True):
                loss = functional.cross_entropy(self.network(images), labels)
                total += loss.detach()
                self.optimiser.step(loss, task.client)
        mean_loss = total.item() / len(task.batches)
        return Trained(copied(self.network.parameters), copied(self.network.buffers), mean_loss)
