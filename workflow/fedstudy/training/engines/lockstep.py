"""Train many clients at once over stacked parameters, since a GPU is bound by launches."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap
from torch.nn import functional

from fedstudy.core.settings import TrainingSettings
from fedstudy.training.batches import LABEL, Images
from fedstudy.training.client import Task, Trained, Weights
from fedstudy.training.engines.graphs import as_graph
from fedstudy.training.network import GPU_PIXELS, Network, copied
from fedstudy.training.optimiser import Optimiser

PADDING = -1  # the label of a draw that only fills up a short batch
MOST_PARAMETERS = 50_000_000  # in a stack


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
    except torch.OutOfMemoryError:
        raise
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
        self.most_clients = MOST_PARAMETERS // size

    def train(self, tasks: list[Task]) -> list[Trained]:
        """Clients of like length share a stack, so few steps are spent on finished ones."""
        # A power of two where no batch is full, so that few shapes of stack ever arise.
        longest = max(len(task.batches[0]) for task in tasks)
        width = min(self.settings.batch_size, 1 << (longest - 1).bit_length())
        room = max(1, min(self.most_clients, GPU_PIXELS // (width * math.prod(self.images.shape))))
        order = np.argsort([len(task.batches) for task in tasks], kind="stable")
        trained: dict[int, Trained] = {}
        for group in np.array_split(order, math.ceil(len(tasks) / room)):
            members = [tasks[index] for index in group]
            trained.update(zip(group, self._stack_for(members, width).train(members), strict=True))
        return [trained[index] for index in range(len(tasks))]

    def _stack_for(self, tasks: list[Task], width: int) -> "Stack":
        shape = len(tasks), width
        if shape not in self.stacks or self.stacks[shape].client.config != _lasting_config(tasks):
            began = perf_counter()
            self.stacks[shape] = Stack(self.network, self.images, tasks, width)
            self.warm_up += perf_counter() - began
        return self.stacks[shape]


def _lasting_config(tasks: list[Task]) -> dict[str, object]:
    """What a captured graph may build in. A hook that asks for the round then fails loudly."""
    return {key: value for key, value in tasks[0].client.config.items() if key != "server-round"}


class Stack:
    """A fixed number of clients' tensors, which keep their addresses from round to round."""

    def __init__(self, network: Network, images: Images, tasks: list[Task], width: int) -> None:
        self.model, self.images, self.width = network.model, images, width
        self.client = replace(
            tasks[0].client, start=copied(tasks[0].client.start), config=_lasting_config(tasks)
        )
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
        schedule = np.zeros((steps, len(tasks), self.width, 5), np.int64)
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
