"""Train a chain of dense layers with its gradients written out, and so without autograd.

On small batches, recording and replaying the graph takes far longer than the arithmetic does.
"""

from collections.abc import Iterator
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedstudy.training.batches import Batches
from fedstudy.training.client import overrides
from fedstudy.training.engines.fused import context
from fedstudy.training.engines.optimizer import FusedStepEngine, optimizer_for
from fedstudy.training.method import JoinedClient
from fedstudy.training.tasks import Task

Layer = tuple[Tensor, Tensor]  # its weight and bias


def is_perceptron(model: nn.Module, inputs: Tensor) -> bool:
    """Whether the model is just Flatten (if it needs it) and Linear layers with ReLU between."""
    if type(model) is not nn.Sequential or inputs.dtype != torch.float32:
        return False
    layers = list(model)
    if layers and _flattens_each_example(layers[0]):
        del layers[0]
    elif inputs.dim() != 2:
        return False
    dense_count = (len(layers) + 1) // 2
    if list(map(type, layers)) != [nn.Linear, nn.ReLU] * (dense_count - 1) + [nn.Linear]:
        return False
    weights = list(model.parameters())  # fewer if any are tied, or if a layer has no bias
    return (
        len(weights) == 2 * dense_count
        and all(map(_is_ordinary, weights))
        and all(map(context.runs_only_forward, model.modules()))
    )


def _flattens_each_example(layer: nn.Module) -> bool:
    return type(layer) is nn.Flatten and (layer.start_dim, layer.end_dim) == (1, -1)


def _is_ordinary(weight: Tensor) -> bool:
    has_hooks = weight._backward_hooks or weight._post_accumulate_grad_hooks
    is_dense = type(weight) is nn.Parameter and weight.is_contiguous()
    return is_dense and weight.dtype == torch.float32 and weight.requires_grad and not has_hooks


class PerceptronEngine(FusedStepEngine):
    """For a model that `is_perceptron`, as long as its client minimises plain cross-entropy."""

    def fit(
        self, joined: JoinedClient, model: nn.Module, batches: Batches, *, has_own_loop: bool
    ) -> float | None:
        client = joined.client
        has_own_loss = overrides(client, "objective", "loss", "scores")
        is_usual = type(client._task).loss is Task.loss and not (has_own_loop or has_own_loss)
        if not is_usual or not context.is_ordinary() or context.has_global_hooks():
            return super().fit(joined, model, batches, has_own_loop=has_own_loop)
        self.name = "perceptron"
        layers = [(one.weight, one.bias) for one in model.children() if isinstance(one, nn.Linear)]
        with torch.no_grad():
            train = _descend if _is_plain_sgd(joined) else _optimize
            return fmean(train(joined, model, layers, batches))


def _is_plain_sgd(joined: JoinedClient) -> bool:
    settings = joined.client.training
    has_extras = settings.momentum or settings.weight_decay or settings.clip_grad_norm
    is_corrected = joined.has_own_gradients or joined.proximal
    return settings.optimizer == "sgd" and not (has_extras or is_corrected)


def _descend(
    joined: JoinedClient, model: nn.Module, layers: list[Layer], batches: Batches
) -> Iterator[float]:
    """Each batch's loss. Gradients are added to the weights as they are computed, never stored."""
    lr = joined.client.training.lr
    for inputs, targets in batches:
        loss, factors = _backpropagate(layers, inputs, targets)
        for (weight, bias), (errors, layer_inputs) in zip(layers, factors, strict=True):
            weight.addmm_(errors.t(), layer_inputs, alpha=-lr)
            bias.sub_(errors.sum(0), alpha=lr)
        joined.steps_taken += 1
        yield loss


def _optimize(
    joined: JoinedClient, model: nn.Module, layers: list[Layer], batches: Batches
) -> Iterator[float]:
    """Each batch's loss, under any optimiser and any corrections of the gradients."""
    optimizer = optimizer_for(joined, model)
    for inputs, targets in batches:
        loss, factors = _backpropagate(layers, inputs, targets)
        for (weight, bias), (errors, layer_inputs) in zip(layers, factors, strict=True):
            weight.grad = errors.t().mm(layer_inputs)
            bias.grad = errors.sum(0)
        optimizer.step()
        yield loss


def _backpropagate(
    layers: list[Layer], inputs: Tensor, targets: Tensor
) -> tuple[float, list[tuple[Tensor, Tensor]]]:
    """The loss and, for each layer, the loss's gradient at its outputs and its inputs."""
    values = [inputs.flatten(1)]
    for weight, bias in layers[:-1]:
        values.append(functional.linear(values[-1], weight, bias).relu_())
    log_probabilities = functional.linear(values[-1], *layers[-1]).log_softmax(1)
    loss = functional.nll_loss(log_probabilities, targets).item()
    # Cross-entropy's gradient is the probabilities, less 1 at the right class.
    last = log_probabilities.exp_().scatter_(1, targets.unsqueeze(1), -1, reduce="add")
    errors = [last.div_(len(targets))]
    for (weight, _), after_relu in zip(layers[:0:-1], values[:0:-1], strict=True):
        errors.insert(0, errors[0].mm(weight).mul_(after_relu.sign()))
    return loss, list(zip(errors, values, strict=True))
