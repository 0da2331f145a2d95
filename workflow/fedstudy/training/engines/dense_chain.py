"""Recognise a model that is only Linear layers with ReLU between them, however it is written."""

import operator
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from fedstudy.training.engines.fused import context
from fedstudy.training.hidden_state import python_state

# A step is a layer's class, a function, or the name of a tensor's method.
RESHAPING = {nn.Flatten, torch.flatten, torch.reshape, "flatten", "reshape", "view"}
RELU = {nn.ReLU, functional.relu, torch.relu, "relu", "relu_"}


def chain_weights(model: nn.Module, inputs: Tensor) -> list[str]:
    """The names of each layer's weight and bias in the order of use. Empty for any other model.

    The model may first flatten each example. `inputs` is a batch of real ones.
    """
    if inputs.dtype != torch.float32 or not _has_only_ordinary_dense_layers(model):
        return []
    chain = _traced_chain(model.train())
    steps = [type(model.get_submodule(str(n.target))) if _is_layer(n) else n.target for n in chain]
    if steps and steps[0] in RESHAPING:
        del chain[0], steps[0]
    elif inputs.dim() != 2:
        return []
    alternates = set(steps[::2]) == {nn.Linear} and set(steps[1::2]) <= RELU and len(steps) % 2
    names = [f"{node.target}.{part}" for node in chain[::2] for part in ("weight", "bias")]
    uses_each_once = sorted(names) == sorted(dict(model.named_parameters()))
    return names if alternates and uses_each_once and _agrees(model, names, inputs) else []


def _has_only_ordinary_dense_layers(model: nn.Module) -> bool:
    owners = [layer for layer in model.modules() if layer._parameters]
    return (
        all(type(layer) is nn.Linear for layer in owners)
        and all(map(_is_ordinary, model.parameters()))
        and all(map(context.runs_only_forward, model.modules()))
        and type(model).__call__ is nn.Module.__call__
    )


def _is_ordinary(weight: Tensor) -> bool:
    has_hooks = weight._backward_hooks or weight._post_accumulate_grad_hooks
    is_dense = type(weight) is nn.Parameter and weight.is_contiguous()
    return is_dense and weight.dtype == torch.float32 and weight.requires_grad and not has_hooks


def _traced_chain(model: nn.Module) -> list[fx.Node]:
    """The steps of `forward`, if each takes the result of the last and nothing else happens."""
    before = python_state(model)
    try:
        with _OnlyTracedCalls():
            first, *nodes = fx.Tracer().trace(model).nodes
    except Exception:  # such as a branch that depends on the inputs
        return []
    chain = [first, *(node for node in nodes if not _asks_for_size(node))]
    is_chain = all(node.args[:1] == (last,) for last, node in pairwise(chain))
    return chain[1:-1] if is_chain and python_state(model) == before else []


class _OnlyTracedCalls(TorchFunctionMode):
    """Refuses what a trace would miss, such as `no_grad`, a random draw or clamping a weight."""

    def __torch_function__(self, function: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not (args and isinstance(args[0], fx.Proxy)):
            raise NotImplementedError(function)
        return function(*args, **(kwargs or {}))


def _is_layer(node: fx.Node) -> bool:
    return node.op == "call_module"


def _asks_for_size(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return isinstance(node.args[0], fx.Node) and _asks_for_size(node.args[0])
    if node.target is getattr:
        return node.args[1:] == ("shape",)
    return node.op == "call_method" and node.target == "size"


@torch.no_grad()
def _agrees(model: nn.Module, names: list[str], inputs: Tensor) -> bool:
    """Whether the model gives what the chain does, so that its reshaping is plain flattening."""
    values = inputs.flatten(1)
    weights = [model.get_parameter(name) for name in names]
    if values.shape[1] != weights[0].shape[1]:
        return False
    for place in range(0, len(weights), 2):
        values = functional.linear(values.relu() if place else values, *weights[place : place + 2])
    return torch.equal(values, model(inputs.clone()))
