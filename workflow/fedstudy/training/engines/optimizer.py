"""torch's fused Adam and SGD steps, without the cost of torch.optim's classes around them.

Those classes take a second to import, and each call to them costs as much as a small model's whole
step. They also replace their state, where a CUDA graph needs it to keep its address.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from fedstudy.core.settings import TrainingSettings
from fedstudy.training.batches import Batches
from fedstudy.training.client import Weights
from fedstudy.training.engines.plain import Engine
from fedstudy.training.method import JoinedClient


class FusedOptimizer:
    """Steps `weights` as a new optimiser of torch's would, after calling `before_step`."""

    def __init__(
        self, weights: Weights, settings: TrainingSettings, before_step: Callable[[], None]
    ) -> None:
        self.weights = list(weights.values())
        self.settings = settings
        self.before_step = before_step
        # Each weight's state is made when it first has a gradient, so frozen ones take no memory.
        self.means: dict[Tensor, Tensor] = {}  # of the gradient, or SGD's momentum
        self.squares: dict[Tensor, Tensor] = {}
        self.counts: dict[Tensor, Tensor] = {}

    def reset(self) -> None:
        for tensor in (*self.means.values(), *self.squares.values(), *self.counts.values()):
            tensor.zero_()

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def step(self) -> None:
        self.before_step()
        used = [weight for weight in self.weights if weight.grad is not None]
        if used:
            rule = self._sgd if self.settings.optimizer == "sgd" else self._adam
            with torch.no_grad():
                rule(used, [weight.grad for weight in used])

    def _sgd(self, weights: list[Tensor], gradients: list[Any]) -> None:
        settings = self.settings
        momenta = _state_of(weights, self.means, torch.zeros_like) if settings.momentum else []
        torch._fused_sgd_(
            weights, gradients, momenta, lr=settings.lr, momentum=settings.momentum,
            weight_decay=settings.weight_decay, dampening=0.0, nesterov=False, maximize=False,
            is_first_step=False,
        )  # fmt: skip

    def _adam(self, weights: list[Tensor], gradients: list[Any]) -> None:
        settings = self.settings
        means = _state_of(weights, self.means, torch.zeros_like)
        squares = _state_of(weights, self.squares, torch.zeros_like)
        counts = _state_of(weights, self.counts, lambda weight: weight.new_zeros(()))
        torch._foreach_add_(counts, 1)
        rule = torch._fused_adamw_ if settings.optimizer == "adamw" else torch._fused_adam_
        rule(
            weights, gradients, means, squares, [], counts, lr=settings.lr, beta1=0.9,
            beta2=0.999, eps=1e-8, weight_decay=settings.weight_decay, amsgrad=False,
            maximize=False,
        )  # fmt: skip


def _state_of(
    weights: list[Tensor], state: dict[Tensor, Tensor], make: Callable[[Tensor], Tensor]
) -> list[Tensor]:
    for weight in weights:
        if weight not in state:
            state[weight] = make(weight)
    return [state[weight] for weight in weights]


def optimizer_for(joined: JoinedClient, model: nn.Module) -> FusedOptimizer:
    """A client's optimiser, which corrects and clips the gradients before each step."""
    weights: Weights = dict(model.named_parameters())
    shared = {name: weights[name] for name in joined.client.start}

    def correct_and_clip() -> None:
        joined.correct_gradients(shared)
        joined.clip_gradients(weights.values())

    return FusedOptimizer(weights, joined.client.training, correct_and_clip)


class FusedStepEngine(Engine):
    """Plain torch with `FusedOptimizer`, for as long as no code of the user's could tell."""

    def warm_up(self, *, has_own_loop: bool) -> None:
        if has_own_loop:
            super().warm_up(has_own_loop=has_own_loop)

    def fit(
        self, joined: JoinedClient, model: nn.Module, batches: Batches, *, has_own_loop: bool
    ) -> float | None:
        if has_own_loop or not _has_simple_weights(model):
            return super().fit(joined, model, batches, has_own_loop=has_own_loop)
        client = joined.client
        optimizer = optimizer_for(joined, model)
        vars(client)["make_optimizer"] = lambda _: optimizer
        client.fit(model, batches)
        del vars(client)["make_optimizer"]
        return None


def _has_simple_weights(model: nn.Module) -> bool:
    """The fused steps take dense float32 tensors, whose gradients are laid out as they are."""
    has_sparse_gradients = any(getattr(layer, "sparse", False) is True for layer in model.modules())
    return not has_sparse_gradients and all(
        weight.dtype == torch.float32 and weight.is_contiguous() for weight in model.parameters()
    )
