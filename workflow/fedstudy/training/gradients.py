"""Reach the gradients of whichever optimiser a client steps, and clip them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_pre_hook


def clip_gradients(weights: Iterable[Tensor], norm: float) -> None:
    """Scale the gradients so that their joint norm is at most `norm`. A norm of 0 means never."""
    if norm:
        torch.nn.utils.clip_grad_norm_(weights, norm)


@contextmanager
def before_every_step(action: Callable[[list[Tensor]], None]) -> Iterator[None]:
    """Call `action` with the weights that one of torch's optimisers is about to step.

    The hook is global, so it also reaches an optimiser that a client makes for itself.
    """

    def hook(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> Any:
        if not any(base.__module__.startswith("torch.optim.") for base in _own_classes(optimizer)):
            return None  # a wrapper such as SAM, whose inner optimiser comes next
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        closure = kwargs.get("closure", args[1] if len(args) > 1 else None)
        if not closure:
            action(weights)
            return None

        def closure_then_action() -> Any:
            loss = closure()
            action(weights)
            return loss

        return args[:1], {"closure": closure_then_action}

    with register_optimizer_step_pre_hook(hook):
        yield


def _own_classes(optimizer: torch.optim.Optimizer) -> list[type]:
    """The optimiser's classes, without the base class that every optimiser has."""
    return [cls for cls in type(optimizer).__mro__ if cls is not torch.optim.Optimizer]
