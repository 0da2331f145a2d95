"""The state of torch that decides whether a call may be put off.

torch has no public way to ask for most of it, so this file holds the private names. If one of
them changes, `suits` meets the error and the run uses plain torch.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import _C, Tensor, nn
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad

has_global_hooks = nn.modules.module._has_any_global_hook
keeps_graph = _C._autograd._get_current_graph_task_keep_graph


def is_ordinary() -> bool:
    """Whether nothing is changing or recording what torch's calls do."""
    return not (
        torch.is_autocast_enabled("cpu")
        or torch.is_inference_mode_enabled()
        or torch.is_anomaly_enabled()
        or _C._len_torch_function_stack()
        or _C._len_torch_dispatch_stack()
        or _C._are_functorch_transforms_active()
        or _C._is_tracing()
        or forward_ad._current_level >= 0
        or _hooks_saved_tensors()
    )


def _hooks_saved_tensors() -> bool:
    """Checkpointing does, and expects to see the same tensors when it runs the layers again."""
    return _C._autograd._top_saved_tensors_default_hooks(False) is not None


def ways_back_to_ordinary() -> list[Callable[[], Any]]:
    """Context managers that suspend whatever the model has turned on since a call was put off."""
    ways: list[Callable[[], Any]] = [_C.DisableTorchFunction, _C._DisableTorchDispatch]
    if torch.is_inference_mode_enabled():
        ways.insert(0, partial(torch.inference_mode, False))
    if torch.is_autocast_enabled("cpu"):
        ways.append(partial(torch.autocast, "cpu", enabled=False))
    if _C._are_functorch_transforms_active():
        ways.append(temporarily_clear_interpreter_stack)
    if _hooks_saved_tensors():
        ways.append(partial(torch.autograd.graph.saved_tensors_hooks, Tensor.detach, _unchanged))
    # Inside torch's dispatcher autograd is switched off, whatever the grad mode says.
    for key in ("AutogradFunctionality", "ADInplaceOrView"):
        ways.append(partial(_C._SetExcludeDispatchKeyGuard, getattr(_C.DispatchKey, key), False))
    return ways


def _unchanged(tensor: Tensor) -> Tensor:
    return tensor


def suits_backward(gradient: Tensor) -> bool:
    """False for a second derivative, and for many gradients at once under vmap."""
    return (
        not torch.is_grad_enabled()
        and type(gradient) is Tensor
        and _C._has_storage(gradient)
        and not gradient._is_zerotensor()
        and not gradient.is_neg()
        and gradient.layout is torch.strided
    )


def runs_only_forward(layer: nn.Module) -> bool:
    """Whether calling the layer does nothing but run its class's `forward`, global hooks aside."""
    return not (
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or layer._backward_pre_hooks
        or "forward" in layer.__dict__
        or "_conv_forward" in layer.__dict__
    )


def direct_apply(function: Any) -> Callable[..., Tensor]:
    """`function.apply` without its slow checks for torch.func, which `is_ordinary` rules out."""
    return super(torch.autograd.Function, function).apply


def push_dispatch_mode(mode: Any) -> None:
    """Like entering the mode, at a tenth of the cost."""
    _C._push_on_torch_dispatch_stack(mode)


def pop_dispatch_mode(mode: Any) -> bool:
    """Leave `mode`, unless the model has since entered one of its own."""
    depth = _C._len_torch_dispatch_stack()
    if depth == 0 or _C._get_dispatch_stack_at(depth - 1) is not mode:
        return False
    _C._pop_torch_dispatch_stack(None)
    return True
