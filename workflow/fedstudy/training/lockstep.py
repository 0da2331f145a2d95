"""Train many clients at once over stacked parameters, since a GPU is bound by launches."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn import functional

from fedstudy.study.settings import TrainingSettings
from fedstudy.training.batches import LABEL, Images
from fedstudy.training.client import Client, Task, Trained, Weights
from fedstudy.training.graphs import as_graph
from fedstudy.training.network import Network, copied
from fedstudy.training.optimiser import Optimiser

PADDING = -1  # the label of a draw that only fills up a short batch
# These two bound the memory of a step. They are constants so that results never depend on load.
MOST_PIXELS = 2048 * 3 * 32 * 32
MOST_PARAMETERS = 50_000_000


def stacked_scores(model: nn.Module, weights: Weights, images: Tensor) -> Tensor:
    return vmap(lambda own, batch: functional_call(model, own, (batch,)))(weights, images)


def can_stack_model(network: Network, images: Images) -> bool:
    """No state, no randomness, and no example's scores depend on the others in its batch."""
    if network.buffers or network.has_batch_norm:
        return False
    probe = torch.randn(10, *images.shape).to(images.device)
    probe = probe.clone(memory_format=torch.channels_last).unflatten(0, (2, 5))  # as in training
    weights = {name: torch.stack([weight, weight]) for name, weight in network.parameters.items()}
    try:
        scores = stacked_scores(network.model.train(), weights, probe)
        scores.sum().backward()
    except RuntimeError:
        return False
    return torch.allclose(scores[1, :3], network(probe[1, :3]), rtol=1e-3, atol=1e-4)


def can_stack_clients(tasks: list[Task]) -> bool:
    first = tasks[0].client
    return vars(type(first)).get("stackable", False) and all(
        task.client.config == first.config and task.client.start is first.start for task in tasks
    )


class Lockstep:
    def __init__(self, network: Network, images: Images, settings: TrainingSettings) -> None:
        self.network, self.images, self.settings = network, images, settings
        self.stacks: dict[tuple[int, int], Stack] = {}
        self.warm_up = 0.0
        size = sum(weight.numel() for weight in network.parameters.values())
        pixels = settings.batch_size * int(np.prod(images.shape))
        self.most_clients = max(1, min(MOST_PIXELS // pixels, MOST_PARAMETERS // size))

    def train(self, tasks: list[Task]) -> list[Trained]:
        """Clients of like length share a stack, so few steps are spent on finished ones."""
        order = np.argsort([len(task.batches) for task in tasks], kind="stable")
        trained: dict[int, Trained] = {}
        for group in np.array_split(order, -(-len(tasks) // self.most_clients)):
            members = [tasks[index] for index in group]
            trained.update(zip(group, self._stack_for(members).train(members), strict=True))
        return [trained[index] for index in range(len(tasks))]

    def _stack_for(self, tasks: list[Task]) -> "Stack":
        client, shape = tasks[0].client, (len(tasks), self.settings.batch_size)
        if shape not in self.stacks or _settings_of(client) != _settings_of(
            self.stacks[shape].client
        ):
            began = perf_counter()
            self.stacks[shape] = Stack(self.network, self.images, tasks)
            self.warm_up += perf_counter() - began
        return self.stacks[shape]


def _settings_of(client: Client) -> tuple[type, dict[str, object]]:
    """What a captured graph has built in."""
    return type(client), {key: v for key, v in client.config.items() if key != "server-round"}


class Stack:
    """A fixed number of clients' tensors, which keep their addresses from round to round."""

    def __init__(self, network: Network, images: Images, tasks: list[Task]) -> None:
        self.model, self.images = network.model, images
        self.client = replace(tasks[0].client, start=copied(tasks[0].client.start))
        self.weights = {
            name: start.new_empty(len(tasks), *start.shape).requires_grad_()
            for name, start in self.client.start.items()
        }
        self.optimiser = Optimiser(self.weights, self.client.training)
        self.losses = torch.zeros(len(tasks), device=images.device)
        trial = self._schedule(tasks)[:3]
        self.draws = trial[0].clone()
        self.step: Callable[[], None] = self._step
        if self.draws.is_cuda:
            self._restart(self.client.start)
            self.step = as_graph(self._step, lambda step: self._rehearse(step, trial))

    def train(self, tasks: list[Task]) -> list[Trained]:
        """A client's result is copied out at its last step; its place then runs idle, unread."""
        finishing = defaultdict(list)
        for place, task in enumerate(tasks):
            finishing[len(task.batches)].append(place)
        self._restart(tasks[0].client.start)
        results = {}
        for steps, draws in enumerate(self._schedule(tasks), start=1):
            self.draws.copy_(draws)
            self.step()
            for place in finishing[steps]:
                results[place] = copied({name: w[place] for name, w in self.weights.items()})
        return [
            Trained(results[place], {}, total / len(task.batches))
            for place, (task, total) in enumerate(zip(tasks, self.losses.tolist(), strict=True))
        ]

    def _restart(self, start: Weights) -> None:
        for name, tensor in self.client.start.items():
            tensor.copy_(start[name])
        self.optimiser.restart(start)
        self.losses.zero_()

    def _schedule(self, tasks: list[Task]) -> Tensor:
        """(step, client, example, column)"""
        steps = max(len(task.batches) for task in tasks)
        schedule = np.zeros((steps, len(tasks), self.client.training.batch_size, 5), np.int64)
        schedule[..., LABEL] = PADDING
        for place, task in enumerate(tasks):
            for step, batch in enumerate(task.batches):
                schedule[step, place, : len(batch)] = batch
        return torch.from_numpy(schedule).to(self.images.device)

    def _step(self) -> None:
        labels = self.draws[..., LABEL]
        images = self.images.augmented(self.draws.flatten(0, 1)).unflatten(0, labels.shape)
        scores = stacked_scores(self.model, self.weights, images).flatten(0, 1)
        each = functional.cross_entropy(
            scores, labels.flatten(), ignore_index=PADDING, reduction="none"
        )
        losses = each.view(labels.shape).sum(dim=1) / (labels != PADDING).sum(dim=1).clamp(min=1)
        self.losses += losses.detach()
        self.optimiser.step(losses.sum(), self.client)

    def _rehearse(self, step: Callable[[], None], schedule: Tensor) -> list[Tensor]:
        self._restart(self.client.start)
        for draws in schedule:
            self.draws.copy_(draws)
            step()
        return [self.losses.clone(), *copied(self.weights).values()]
