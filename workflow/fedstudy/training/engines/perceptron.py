"""Train a chain of dense layers without autograd, for one client or for a stack of them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from fedstudy.core.settings import TrainingSettings
from fedstudy.training.batches import INDEX, Batches
from fedstudy.training.client import Weights
from fedstudy.training.engines.dense_gradients import as_layers, backpropagate, has_usual_loss
from fedstudy.training.engines.optimizer import FusedOptimizer, FusedStepEngine, optimizer_for
from fedstudy.training.engines.plain import Fitted
from fedstudy.training.method import JoinedClient
from fedstudy.training.model import SharedModel

MOST_STACKED_PARAMETERS = 60_000  # in a model; a larger one spends its time on arithmetic anyway
STACK_VALUES = 400_000  # of weights and inputs in one stack, so that it stays in a CPU's cache


class PerceptronEngine(FusedStepEngine):
    """For a `Chain` with no blocks, while its client minimises plain cross-entropy."""

    def __init__(self, model: nn.Module, chain_weights: list[str]) -> None:
        self.names = chain_weights
        size = sum(weight.numel() for weight in model.parameters())
        self.can_fit_together = size <= MOST_STACKED_PARAMETERS

    def fit(
        self, joined: JoinedClient, model: nn.Module, batches: Batches, *, has_own_loop: bool
    ) -> float | None:
        if has_own_loop or not has_usual_loss(joined):
            return super().fit(joined, model, batches, has_own_loop=has_own_loop)
        self.name = "perceptron"
        optimizer = None
        if _changes_gradients(joined) or not _is_plain_sgd(joined.client.training):
            optimizer = optimizer_for(joined, model)
        weights: list[Tensor] = [model.get_parameter(name) for name in self.names]
        loss = _train(weights, batches, joined.client.training.lr, optimizer)
        joined.steps_taken = len(batches)
        return loss.item()

    def fit_together(
        self, model: SharedModel, clients: list[JoinedClient], batches: list[Batches]
    ) -> list[Fitted]:
        first = clients[0]
        settings = first.client.training
        if not has_usual_loss(first):
            return []
        if any(_changes_gradients(one) or one.client._settings != settings for one in clients):
            return []
        self.name = "perceptron"
        start = {name: first.client.start[name] for name in self.names}
        fitted: dict[int, Fitted] = {}
        for places in _stacks(batches, sum(weight.numel() for weight in start.values())):
            members = [batches[place] for place in places]
            fitted.update(zip(places, _fit_stack(start, members, settings), strict=True))
        return [fitted[place] for place in range(len(clients))]


def _changes_gradients(joined: JoinedClient) -> bool:
    is_clipped = joined.client._settings.clip_grad_norm
    return bool(joined.has_own_gradients or joined.proximal or is_clipped)


def _is_plain_sgd(settings: TrainingSettings) -> bool:
    return settings.optimizer == "sgd" and not (settings.momentum or settings.weight_decay)


def _stacks(batches: list[Batches], parameters: int) -> Iterator[list[int]]:
    """The places of clients that can share a stack, since their batches have the same sizes."""
    by_sizes = defaultdict(list)
    for place, own in enumerate(batches):
        by_sizes[tuple(map(len, own.draws))].append(place)
    features = math.prod(batches[0].examples.inputs.shape)
    for sizes, places in by_sizes.items():
        capacity = max(1, STACK_VALUES // (parameters + max(sizes) * features))
        for first in range(0, len(places), capacity):
            yield places[first : first + capacity]


def _fit_stack(start: Weights, members: list[Batches], settings: TrainingSettings) -> list[Fitted]:
    stack = {name: torch.stack([weight] * len(members)) for name, weight in start.items()}
    optimizer = None if _is_plain_sgd(settings) else FusedOptimizer(stack, settings, lambda: None)
    losses = _train(list(stack.values()), _side_by_side(members), settings.lr, optimizer)
    each = zip(*(weights.unbind() for weights in stack.values()), strict=True)
    trained = [dict(zip(stack, own, strict=True)) for own in each]
    return list(zip(trained, losses.tolist(), strict=True))


def _side_by_side(members: list[Batches]) -> Iterator[tuple[Tensor, Tensor]]:
    examples = members[0].examples
    for step in zip(*(own.draws for own in members), strict=True):
        draws = torch.from_numpy(np.concatenate(step))
        targets = examples.targets[draws[:, INDEX]].view(len(members), -1)
        yield examples.inputs.augmented(draws), targets


def _train(
    weights: list[Tensor],
    batches: Iterable[tuple[Tensor, Tensor]],
    lr: float,
    optimizer: FusedOptimizer | None,
) -> Tensor:
    """Returns the mean loss. Plain SGD needs no `optimizer`, and never stores its gradients."""
    layers = as_layers(weights)
    add_product = Tensor.addmm_ if weights[0].dim() == 2 else Tensor.baddbmm_
    losses = []
    for inputs, targets in batches:
        loss, factors = backpropagate(layers, inputs.reshape(*targets.shape, -1), targets)
        losses.append(loss)
        if optimizer:
            for weight, bias, own in zip(weights[::2], weights[1::2], factors, strict=True):
                weight.grad, bias.grad = own.gradients()
            optimizer.step()
        else:
            for (weight, bias), (errors, layer_inputs) in zip(layers, factors, strict=True):
                add_product(weight, errors.mT, layer_inputs, alpha=-lr)
                bias.sub_(errors.sum(-2), alpha=lr)
    return torch.stack(losses).mean(0)
