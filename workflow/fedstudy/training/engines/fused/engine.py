"""Make a model use the CPU kernels, without changing its layers, parameters or function."""

import random
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

from fedstudy.training.engines.fused import context, sequence
from fedstudy.training.engines.fused.watcher import Watcher

# Rounding can change which of two nearly equal values wins a pooling window, and so move a
# gradient by far more than the rounding itself. Both limits are relative to a tensor's norm.
VALUE_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-2


def attach(model: nn.Module) -> None:
    """From now on `model(x)` uses the kernels where they apply. A copy of it uses plain torch."""
    if not _is_compiled(model):
        # The place where Module.compile() puts a faster call. Copies and pickles leave it out.
        model._compiled_call_impl = _FusedCall(model)


def suits(build: Callable[[], nn.Module], inputs: Tensor, targets: Tensor) -> bool:
    """Whether the model uses the kernels, and gives plain torch's results with them.

    `build` gives models that are not attached. This also compiles the kernels, and reseeds the
    global random generators. Gradients come from a made-up loss that needs no `targets`, so the
    outputs may have any form.
    """
    if not inputs.is_cpu:
        return False
    try:
        model = build()
        if not _may_gain(model):
            return False
        fused_calls: list[bool] = []
        model._compiled_call_impl = _FusedCall(model, lambda: fused_calls.append(True))
        values, gradients = _trial(model, inputs)
        if not fused_calls:
            return False
        plain_values, plain_gradients = _trial(build(), inputs)
        same_values = _agree(values, plain_values, VALUE_TOLERANCE)
        return same_values and _agree(gradients, plain_gradients, GRADIENT_TOLERANCE)
    except Exception:  # a fault in the model itself will show again under plain torch
        return False


class _FusedCall:
    """Calls a model with the kernels. It holds the model weakly, so that they form no cycle."""

    def __init__(self, model: nn.Module, on_kernels: Callable[[], None] | None = None) -> None:
        self._model = weakref.ref(model)
        self._on_kernels = on_kernels

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        model = self._model()
        assert model is not None
        if torch.compiler.is_compiling() or not context.is_ordinary():
            return model._call_impl(*args, **kwargs)
        if len(args) == 1 and not kwargs and sequence.is_readable(model):
            output, kernels_run = sequence.run(model, args[0])
        else:
            with Watcher() as watcher:
                output = model._call_impl(*args, **kwargs)
            kernels_run = watcher.kernels_run
        if kernels_run and self._on_kernels:
            self._on_kernels()
        return output

    def __reduce__(self) -> tuple[Any, ...]:
        """A model that copies its own attributes gets None here, and not a call to the original."""
        return type(None), ()


def _is_compiled(model: nn.Module) -> bool:
    return model._compiled_call_impl is not None or isinstance(model, torch.jit.ScriptModule)


def _may_gain(model: nn.Module) -> bool:
    if _is_compiled(model):
        return False
    layers = list(model.modules())
    # In evaluation this layer takes another path when watched, which treats padding differently.
    if any(isinstance(layer, nn.TransformerEncoder) for layer in layers):
        return False
    if any(isinstance(layer, nn.Conv2d) for layer in layers):
        return True
    tensors = (*model.parameters(), *model.buffers())
    return any(not nn.parameter.is_lazy(tensor) and tensor.dim() == 4 for tensor in tensors)


def _trial(model: nn.Module, inputs: Tensor) -> tuple[list[Any], list[Any]]:
    """The outputs and buffers, and the gradients, of one pass in training and one in evaluation."""
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 (the generator that a model's own code may use)
    torch.manual_seed(0)
    with torch.enable_grad():
        batch = inputs.clone()
        model.train()
        outputs = _tensors_in(model(batch))
        losses = [(out * torch.randn(out.shape)).sum() for out in outputs if out.requires_grad]
        torch.stack(losses).sum().backward()
    with torch.no_grad():
        batch = inputs.clone()
        model.eval()
        outputs += _tensors_in(model(batch))
    return [*outputs, *model.buffers()], [parameter.grad for parameter in model.parameters()]


def _tensors_in(output: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(output) if isinstance(leaf, Tensor)]


@torch.no_grad()
def _agree(found: list[Any], expected: list[Any], tolerance: float) -> bool:
    if [_shape(tensor) for tensor in found] != [_shape(tensor) for tensor in expected]:
        return False
    pairs = [
        (a.double(), b.double()) for a, b in zip(found, expected, strict=True) if b is not None
    ]
    # A gradient that should be zero, like that of a bias before batch norm, is all rounding.
    rounding = 1e-5 * max((float(b.norm()) for _, b in pairs), default=0.0)
    return all(a.equal(b) or (a - b).norm() <= tolerance * b.norm() + rounding for a, b in pairs)


def _shape(tensor: Tensor | None) -> torch.Size | None:
    return None if tensor is None else tensor.shape
