"""Recognise a model that is a plain chain of layers, however it is written."""

import operator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from fedstudy.training.engines.fused import calls, context
from fedstudy.training.engines.fused.calls import Call
from fedstudy.training.hidden_state import python_state

# A step is a layer's class, a function, or the name of a tensor's method.
RESHAPING = {nn.Flatten, torch.flatten, torch.reshape, "flatten", "reshape", "view"}
RELU = {nn.ReLU, functional.relu, torch.relu, "relu", "relu_"}
WITH_WEIGHTS = (nn.Conv2d, nn.Linear)


@dataclass(frozen=True)
class Chain:
    """Any blocks of a convolution, ReLU and 2x2 max-pooling, and then dense layers."""

    input_shape: tuple[int, ...]  # of one example
    blocks: list[tuple[Call, Call]]  # each one's convolution and pooling
    weights: list[str]  # the names of each layer's weight and bias, in the order of use


def read_chain(model: nn.Module, inputs: Tensor) -> Chain | None:
    """None for any other model. `inputs` is a batch of real examples."""
    if inputs.dtype != torch.float32 or not _has_only_ordinary_layers(model):
        return None
    nodes = _traced_chain(model.train())
    layers = [node for node in nodes if _step(model, node) in WITH_WEIGHTS]
    names = [f"{node.target}.{part}" for node in layers for part in ("weight", "bias")]
    if sorted(names) != sorted(dict(model.named_parameters())):  # each must be used once
        return None

    blocks = []
    values = inputs
    while block := _read_block(model, nodes[:3], values):
        convolution, pooling = block
        with torch.no_grad():
            values = torch.conv2d(values, *convolution.parameters, **convolution.options)
        values = pooling.function(values).relu()
        blocks.append((replace(convolution, parameters=()), pooling))
        del nodes[:3]

    steps = [_step(model, node) for node in nodes]
    if steps and steps[0] in RESHAPING:
        del steps[0]
    elif values.dim() != 2:
        return None
    alternates = set(steps[::2]) == {nn.Linear} and set(steps[1::2]) <= RELU and len(steps) % 2
    if not alternates:
        return None
    dense = [model.get_parameter(name) for name in names[2 * len(blocks) :]]
    agrees = _agrees(model, inputs, dense, values.flatten(1))
    return Chain(tuple(inputs.shape[1:]), blocks, names) if agrees else None


def _step(model: nn.Module, node: fx.Node) -> Any:
    return type(model.get_submodule(str(node.target))) if _is_layer(node) else node.target


def _read_block(model: nn.Module, nodes: list[fx.Node], images: Tensor) -> tuple[Call, Call] | None:
    """ReLU and pooling give the same in either order."""
    if len(nodes) < 3 or _step(model, nodes[0]) is not nn.Conv2d:
        return None
    others = [node for node in nodes[1:] if _step(model, node) not in RELU]
    if len(others) != 1:
        return None
    convolution, pooling = (_read_call(model, node, images) for node in (nodes[0], *others))
    if convolution is None or pooling is None or pooling.function is not calls.pool:
        return None
    return convolution, pooling


def _read_call(model: nn.Module, node: fx.Node, images: Tensor) -> Call | None:
    if _is_layer(node):
        return calls.read_layer(model.get_submodule(str(node.target)), images)
    return calls.read(node.target, node.args, dict(node.kwargs))


def _has_only_ordinary_layers(model: nn.Module) -> bool:
    owners = [layer for layer in model.modules() if layer._parameters]
    return (
        all(type(layer) in WITH_WEIGHTS for layer in owners)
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
def _agrees(model: nn.Module, inputs: Tensor, weights: list[nn.Parameter], values: Tensor) -> bool:
    """Whether the model gives what its dense layers make of `values`, so that it only flattens."""
    if values.shape[1] != weights[0].shape[1]:
        return False
    for place in range(0, len(weights), 2):
        values = functional.linear(values.relu() if place else values, *weights[place : place + 2])
    return torch.equal(values, model(inputs.clone()))
