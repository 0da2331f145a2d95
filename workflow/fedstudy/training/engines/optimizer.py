"""torch's fused Adam and SGD steps, without the cost of torch.optim's classes around them.

Those classes take a second to import, and each call to them costs as much as a small model's whole
step. They also replace their state, where a CUDA graph needs it to keep its address.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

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
        self.state: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def reset(self) -> None:
        for state in self.state.values():
            for tensor in state:
                tensor.zero_()

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def step(self) -> None:
        self.before_step()
        gradients = [weight.grad for weight in self.weights]
        used = [place for place, gradient in enumerate(gradients) if gradient is not None]
        if not used:
            return
        values = [self.weights[place].detach() for place in used]
        present = [gradient for gradient in gradients if gradient is not None]
        means, squares, counts = map(list, zip(*map(self._state_of, used), strict=True))
        settings = self.settings
        if settings.optimizer != "sgd":
            adam(
                values, present, means, squares, [], counts, fused=True,
                capturable=values[0].is_cuda, lr=settings.lr, beta1=0.9, beta2=0.999,
                eps=1e-8, weight_decay=settings.weight_decay, amsgrad=False, maximize=False,
                decoupled_weight_decay=settings.optimizer == "adamw",
            )  # fmt: skip
        else:
            sgd(
                values, present, list(means), fused=True, lr=settings.lr,
                momentum=settings.momentum, weight_decay=settings.weight_decay, dampening=0.0,
                nesterov=False, maximize=False,
            )  # fmt: skip

    def _state_of(self, place: int) -> tuple[Tensor, Tensor, Tensor]:
        """The mean gradient (or SGD's momentum), the mean squared gradient and the step count."""
        if place not in self.state:
            weight = self.weights[place]
            count = torch.zeros((), device=weight.device)
            self.state[place] = (torch.zeros_like(weight), torch.zeros_like(weight), count)
        return self.state[place]


class FusedStepEngine(Engine):
    """Plain torch with `FusedOptimizer`, for as long as no code of the user's could tell."""

    def warm_up(self, *, has_own_loop: bool) -> None:
        if has_own_loop:
            super().warm_up(has_own_loop=has_own_loop)

    def fit(
        self, joined: JoinedClient, model: nn.Module, batches: Batches, *, has_own_loop: bool
    ) -> None:
        if has_own_loop or not _has_simple_weights(model):
            super().fit(joined, model, batches, has_own_loop=has_own_loop)
            return
        client = joined.client
        weights: Weights = dict(model.named_parameters())
        shared = {name: weights[name] for name in client.start}

        def correct_and_clip() -> None:
            joined.correct_gradients(shared)
            joined.clip_gradients(weights.values())

        optimizer = FusedOptimizer(weights, client.training, correct_and_clip)
        vars(client)["make_optimizer"] = lambda _: optimizer
        client.fit(model, batches)
        del vars(client)["make_optimizer"]


def _has_simple_weights(model: nn.Module) -> bool:
    """The fused steps take dense float32 tensors, whose gradients are laid out as they are."""
    has_sparse_gradients = any(getattr(layer, "sparse", False) is True for layer in model.modules())
    return not has_sparse_gradients and all(
        weight.dtype == torch.float32 and weight.is_contiguous() for weight in model.parameters()
    )
