"""A quicker way through an nn.Sequential of torch's own layers, whose blocks can be read off.

Watching costs as much as a tenth of a small model's step. Here no code of the user's can run
inside a block, so there is nothing to watch for.
"""

from typing import Any

import torch
from torch import Tensor, nn

from fedstudy.training.engines.fused import calls, context
from fedstudy.training.engines.fused.calls import Call
from fedstudy.training.engines.fused.steps import Step, run_kernel

_KNOWN_LAYERS = {
    nn.Conv2d,
    nn.Dropout,
    nn.Flatten,
    nn.Linear,
    nn.LogSoftmax,
    nn.MaxPool2d,
    nn.ReLU,
}


def is_readable(model: nn.Module) -> bool:
    return (
        type(model) is nn.Sequential
        and context.runs_only_forward(model)
        and not context.has_global_hooks()
        and all(type(layer) in _KNOWN_LAYERS for layer in model)
        and all(map(context.runs_only_forward, model))
    )


def run(model: Any, values: Any) -> tuple[Any, int]:
    """The model's output, and the number of blocks that kernels did."""
    layers = list(model)
    kernels_run = 0
    while layers:
        output = _run_block(layers[:3], values) if type(layers[0]) is nn.Conv2d else None
        if output is None:
            values = layers.pop(0)(values)
        else:
            values = output
            kernels_run += 1
            del layers[:3]
    return values, kernels_run


def _run_block(layers: list[Any], images: Any) -> Tensor | None:
    conv, *following = layers
    by_type = {type(layer): layer for layer in following}
    if by_type.keys() != {nn.ReLU, nn.MaxPool2d}:
        return None
    pooling = calls.read_layer(by_type[nn.MaxPool2d], images)
    convolution = calls.read_layer(conv, images)
    if convolution is None or pooling is None:
        return None
    outcome = run_kernel((convolution, pooling), (images, *convolution.parameters))
    if outcome is None:
        return None
    if not torch.is_grad_enabled():
        return outcome[0]
    step = Step(Call(_plain_block, convolution.parameters, convolution.options), None, images)
    return step.finish(images, *outcome)


def _plain_block(images: Tensor, weight: Tensor, bias: Tensor | None, padding: Any) -> Tensor:
    return calls.pool(torch.conv2d(images, weight, bias, padding=padding)).relu()
