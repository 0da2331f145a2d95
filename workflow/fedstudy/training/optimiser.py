"""One optimiser step, the same for a single client and for many stacked."""

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from fedstudy.core.settings import TrainingSettings
from fedstudy.training.client import Client, Weights


class Optimiser:
    """torch's fused Adam or SGD, with state that is reset in place, as a CUDA graph needs."""

    def __init__(self, weights: Weights, settings: TrainingSettings) -> None:
        self.weights, self.settings = weights, settings
        self.detached = {name: weight.detach() for name, weight in weights.items()}
        self.first = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self.second = {name: torch.zeros_like(weight) for name, weight in weights.items()}
        self.steps = {name: torch.zeros((), device=w.device) for name, w in weights.items()}

    def restart(self, start: Weights) -> None:
        for name, weight in self.detached.items():
            weight.copy_(start[name])
            for state in (self.first, self.second, self.steps):
                state[name].zero_()

    def step(self, loss: Tensor, client: Client) -> None:
        for weight in self.weights.values():
            weight.grad = None
        client.loss(loss, self.weights).backward()
        gradients = {name: w.grad for name, w in self.weights.items() if w.grad is not None}
        client.gradient(gradients, self.detached)
        weights, first, second, steps = (
            [state[name] for name in gradients]
            for state in (self.detached, self.first, self.second, self.steps)
        )
        # Fused kernels pair elements by address, so a hook's own tensor is laid out anew.
        slopes = [
            slope if slope is self.weights[name].grad else torch.empty_like(weight).copy_(slope)
            for (name, slope), weight in zip(gradients.items(), weights, strict=True)
        ]
        lr, decay = self.settings.lr, self.settings.weight_decay
        if self.settings.optimizer == "adam":
            adam(
                weights, slopes, first, second, [], steps, fused=True, capturable=loss.is_cuda,
                lr=lr, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=decay, amsgrad=False,
                maximize=False,
            )  # fmt: skip
        else:
            sgd(
                weights, slopes, list(first), fused=True, lr=lr, momentum=self.settings.momentum,
                weight_decay=decay, dampening=0.0, nesterov=False, maximize=False,
            )  # fmt: skip
