"""Train many clients at once over stacked parameters.

A small model leaves a GPU waiting for the CPU to launch each kernel. In a stack, one launch serves
all clients.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, vmap

from fedstudy.core.arguments import instantiate
from fedstudy.training.batches import COLUMNS, INDEX, Batches
from fedstudy.training.client import Weights
from fedstudy.training.engines.gpu.convolution import ConvolveByProducts
from fedstudy.training.engines.gpu.graphs import as_graph
from fedstudy.training.engines.optimizer import FusedOptimizer, FusedStepEngine
from fedstudy.training.engines.plain import Fitted
from fedstudy.training.evaluation import GPU_VALUES
from fedstudy.training.method import JoinedClient
from fedstudy.training.model import SharedModel, copied
from fedstudy.training.proximal import ProximalClient

IS_REAL = COLUMNS  # a further column of a draw: 0 where it only fills up a short batch
MOST_PARAMETERS = 50_000_000  # in one stack
Scores = Callable[[nn.Module, Weights, Tensor], Tensor]


def stacked_scores(model: nn.Module, weights: Weights, inputs: Tensor) -> Tensor:
    """Each client's scores, from its own weights and inputs. Clients are the first axis of all."""
    with ConvolveByProducts():
        return vmap(lambda own, batch: functional_call(model, own, (batch,)))(weights, inputs)


def _settings_of(joined: JoinedClient) -> object:
    """The values that a CUDA graph freezes when it is captured."""
    return joined.client.training, joined.proximal and joined.proximal.config


class StackedEngine(FusedStepEngine):
    """Trains a round's clients in stacks, unless their method needs Python in every step."""

    can_fit_together = True

    def __init__(self, scores: Scores = stacked_scores) -> None:
        self.scores = scores
        self.stacks: dict[tuple[int, int], Stack] = {}  # by number of clients and batch size

    def fit_together(
        self, model: SharedModel, clients: list[JoinedClient], batches: list[Batches]
    ) -> list[Fitted]:
        first = clients[0]
        if first.has_own_gradients or any(_settings_of(c) != _settings_of(first) for c in clients):
            return []
        if first.client.training.precision != "float32":
            return []
        self.name = "stacked" if self.scores is stacked_scores else "stacked-fused"
        # Where no batch is full, round up to a power of two, so that few sizes of stack arise.
        longest = max(len(own.draws[0]) for own in batches)
        width = min(batches[0].batch_size, 2 ** math.ceil(math.log2(longest)))
        # Clients with as many batches share a stack, so that few steps are spent on finished ones.
        order = np.argsort([len(own) for own in batches], kind="stable")
        groups = math.ceil(len(clients) / self._capacity(first.client.start, batches[0], width))
        grouped = np.array_split(order, groups)
        # Poisson sampling brings ever new numbers of clients, whose stacks would fill the card.
        needed = {len(group) for group in grouped}
        self.stacks = {size: stack for size, stack in self.stacks.items() if size[0] in needed}
        fitted: dict[int, Fitted] = {}
        for group in grouped:
            members = [batches[place] for place in group]
            stack = self._stack_for(model, first, members, width)
            fitted.update(zip(group, stack.fit(first.client.start, members), strict=True))
        return [fitted[place] for place in range(len(clients))]

    def _capacity(self, weights: Weights, batches: Batches, width: int) -> int:
        """How many clients one stack may hold."""
        by_weights = MOST_PARAMETERS // sum(weight.numel() for weight in weights.values())
        by_inputs = GPU_VALUES // (width * math.prod(batches.examples.inputs.shape))
        return max(1, min(by_weights, by_inputs))

    def _stack_for(
        self, model: SharedModel, joined: JoinedClient, members: list[Batches], width: int
    ) -> "Stack":
        size = (len(members), width)
        if size not in self.stacks or self.stacks[size].settings != _settings_of(joined):
            began = perf_counter()
            self.stacks[size] = Stack(model.holding({}), joined, members, width, self.scores)
            self.warm_up_seconds += perf_counter() - began
        return self.stacks[size]


class Stack:
    """The tensors of a fixed number of clients. They keep their addresses, as a graph needs."""

    def __init__(
        self,
        model: nn.Module,
        joined: JoinedClient,
        members: list[Batches],
        width: int,
        scores: Scores = stacked_scores,
    ) -> None:
        self.model = model
        self.scores = scores
        self.examples = members[0].examples
        self.task = joined.client._task
        self.width = width
        self.settings = _settings_of(joined)
        self.start = copied(joined.client.start)
        self.weights = {
            name: start.new_empty(len(members), *start.shape).requires_grad_()
            for name, start in self.start.items()
        }
        self.proximal = None
        if joined.proximal:
            attributes = {"start": self.start, "config": joined.proximal.config}
            self.proximal = instantiate(ProximalClient, {}, attributes)
        self.optimizer = FusedOptimizer(self.weights, joined.client.training, self._before_step)
        self.losses = torch.zeros(len(members), device=self.examples.inputs.device)
        rehearsal = self.schedule(members)[:3]
        self.draws = rehearsal[0].clone()
        self.step: Callable[[], None] = self.ordinary_step
        if self.draws.is_cuda:
            self.step = as_graph(self.ordinary_step, lambda step: self.rehearse(step, rehearsal))

    def fit(self, start: Weights, members: list[Batches]) -> list[Fitted]:
        """A client's weights are copied out at its last step. Later steps then cannot harm them."""
        finishing = defaultdict(list)
        for place, batches in enumerate(members):
            finishing[len(batches)].append(place)
        self.restart(start)
        trained = {}
        for steps, draws in enumerate(self.schedule(members), start=1):
            self.draws.copy_(draws)
            self.step()
            for place in finishing[steps]:
                trained[place] = copied({name: w[place] for name, w in self.weights.items()})
        totals = self.losses.tolist()
        return [(trained[n], totals[n] / len(batches)) for n, batches in enumerate(members)]

    @torch.no_grad()
    def restart(self, start: Weights) -> None:
        self.model.train()
        for name, weight in self.weights.items():
            self.start[name].copy_(start[name])
            weight.copy_(start[name])
        self.optimizer.reset()
        self.losses.zero_()

    def schedule(self, members: list[Batches]) -> Tensor:
        """All the round's draws, as (step, client, example, column)."""
        steps = max(len(batches) for batches in members)
        schedule = np.zeros((steps, len(members), self.width, COLUMNS + 1), np.int64)
        for place, batches in enumerate(members):
            for step, draws in enumerate(batches.draws):
                schedule[step, place, : len(draws), :COLUMNS] = draws
                schedule[step, place, : len(draws), IS_REAL] = 1
        return torch.from_numpy(schedule).to(self.examples.inputs.device)

    def ordinary_step(self) -> None:
        """One step of every client, on the batches in `self.draws`."""
        is_real = self.draws[..., IS_REAL]
        draws = self.draws.flatten(0, 1)
        inputs = self.examples.inputs.augmented(draws).unflatten(0, is_real.shape)
        scores = self.scores(self.model, self.weights, inputs).flatten(0, 1)
        targets = self.examples.targets[draws[:, INDEX]]
        each = self.task.losses(scores, targets).view(is_real.shape)
        answers = is_real * self.task.answers(targets).view(is_real.shape)
        losses = (each * is_real).sum(dim=1) / answers.sum(dim=1).clamp(min=1)
        self.losses += torch.where(is_real[:, 0] == 1, losses.detach(), 0)
        self.optimizer.zero_grad()
        losses.sum().backward()
        self.optimizer.step()

    def rehearse(self, step: Callable[[], None], schedule: Tensor) -> list[Tensor]:
        self.restart(self.start)
        for draws in schedule:
            self.draws.copy_(draws)
            step()
        return [self.losses.clone(), *copied(self.weights).values()]

    def _before_step(self) -> None:
        gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        if self.proximal:
            self.proximal.gradient(gradients, {n: w.detach() for n, w in self.weights.items()})
        if most := self.optimizer.settings.clip_grad_norm:
            _clip_each_client(list(gradients.values()), most)


def _clip_each_client(gradients: list[Tensor], most: float) -> None:
    """torch's `clip_grad_norm_`, for each place along the first axis."""
    by_layer = torch.stack([g.reshape(len(g), -1).norm(dim=1) for g in gradients])
    factors = (most / (by_layer.norm(dim=0) + 1e-6)).clamp(max=1)
    for gradient in gradients:
        gradient.mul_(factors.view(-1, *[1] * (gradient.dim() - 1)))
