"""Cross-entropy's gradient through dense layers with ReLU between them, written out.

On small batches, recording and replaying autograd's graph takes longer than the arithmetic does.
These are the very operations that autograd would call, so the gradients equal its own to the last
bit. For a stack of clients, every tensor has a first axis for the client.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fedstudy.training.client import overrides
from fedstudy.training.engines.fused import context
from fedstudy.training.method import JoinedClient
from fedstudy.training.tasks import Task

Layer = tuple[Tensor, Tensor]  # its weight and bias

_through_relu = torch.ops.aten.threshold_backward.default


class Factors(NamedTuple):
    """What one layer's gradients are made of."""

    errors: Tensor  # the loss's gradient at its outputs
    inputs: Tensor

    def gradients(self) -> tuple[Tensor, Tensor]:
        """Of its weight and its bias."""
        return self.errors.mT @ self.inputs, self.errors.sum(-2)


def has_usual_loss(joined: JoinedClient) -> bool:
    """Whether the client minimises plain cross-entropy, so that these gradients are its own."""
    client = joined.client
    return (
        type(client._task).loss is Task.loss
        and client._settings.precision == "float32"
        and not overrides(client, "objective", "loss", "scores")
        and not context.has_global_hooks()
    )


def as_layers(weights: list[Tensor]) -> list[Layer]:
    """Detached, and not used under no_grad, since a `gradient` hook may use autograd itself."""
    values = [weight.detach() for weight in weights]
    return list(zip(values[::2], values[1::2], strict=True))


def backpropagate(
    layers: list[Layer], inputs: Tensor, targets: Tensor
) -> tuple[Tensor, list[Factors]]:
    """The mean loss, and each layer's factors."""
    values = [inputs]
    for layer in layers[:-1]:
        values.append(_dense(values[-1], *layer).relu_())
    log_probabilities = _dense(values[-1], *layers[-1]).log_softmax(-1)
    # The loss is minus the mean of the right classes' log-probabilities.
    right = targets.unsqueeze(-1)
    share = torch.zeros_like(log_probabilities).scatter_(-1, right, -1 / targets.shape[-1])
    errors = [torch._log_softmax_backward_data(share, log_probabilities, -1, inputs.dtype)]
    for (weight, _), after_relu in zip(layers[:0:-1], values[:0:-1], strict=True):
        errors.insert(0, _through_relu(errors[0] @ weight, after_relu, 0))
    return _mean_loss(log_probabilities, targets), list(map(Factors, errors, values))


def _dense(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if inputs.dim() == 2:
        return functional.linear(inputs, weight, bias)
    return (inputs @ weight.mT).add_(bias.unsqueeze(-2))


def _mean_loss(log_probabilities: Tensor, targets: Tensor) -> Tensor:
    if targets.dim() == 1:
        return functional.nll_loss(log_probabilities, targets)
    return -log_probabilities.gather(-1, targets.unsqueeze(-1)).mean((-2, -1))
