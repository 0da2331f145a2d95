"""Swap a model's convolution, ReLU and pooling layers for the CPU kernel that does all three."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fedstudy.training.engines.fused.kernels import backward_kernel, forward_kernel
from fedstudy.training.engines.fused.simd import padded

# Output channels per pass that keep all sums in registers.
LANES = {"AVX512": (32, 16, 8), "AVX2": (16, 8)}.get(torch.backends.cpu.get_cpu_capability(), ())
WIDEST_ROW = 160  # kernel width x input channels; wider layers suit oneDNN


def fuse(model: nn.Module) -> None:
    """Change `model` in place. Its parameters, their names and its function stay the same."""
    for layers in [module for module in model.modules() if type(module) is nn.Sequential]:
        for index in range(len(layers) - 2):
            convolution, *following = (layers[index + offset] for offset in range(3))
            if _suits(convolution) and _are_relu_and_pool(following):
                layers[index] = ConvPoolRelu(convolution)
                layers[index + 1], layers[index + 2] = nn.Identity(), nn.Identity()


def _lanes(outputs: int) -> int | None:
    if LANES and outputs <= LANES[0]:
        return outputs
    return next((lanes for lanes in LANES if outputs % lanes == 0), None)


def _suits(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Conv2d
        and (layer.stride, layer.dilation, layer.groups) == ((1, 1), (1, 1), 1)
        and layer.kernel_size[0] == layer.kernel_size[1]
        and layer.kernel_size[0] * layer.in_channels <= WIDEST_ROW
        and layer.padding_mode == "zeros"
        and not isinstance(layer.padding, str)
        and [name for name, p in layer.named_parameters() if p.requires_grad] == ["weight", "bias"]
        and layer.weight.dtype == torch.float32
        and _lanes(layer.out_channels) is not None
    )


def _are_relu_and_pool(layers: list[nn.Module]) -> bool:
    """In either order, since the two commute."""
    return any(type(layer) is nn.ReLU for layer in layers) and any(
        type(layer) is nn.MaxPool2d
        and all(size in (2, (2, 2), [2, 2]) for size in (layer.kernel_size, layer.stride))
        and (layer.padding, layer.dilation, layer.ceil_mode) == (0, 1, False)
        for layer in layers
    )


class ConvPoolRelu(nn.Module):
    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias
        rows, columns = convolution.padding
        self.margins = (columns, columns, rows, rows)

    def forward(self, images: Tensor) -> Tensor:
        if any(self.margins):
            images = functional.pad(images, self.margins)
        return _Step.apply(images, self.weight, self.bias)


def _flat(tensor: Tensor) -> np.ndarray:
    """A channels-last copy or view of a 4-D tensor."""
    return tensor.detach().numpy().transpose(0, 2, 3, 1).ravel()


class _Step(torch.autograd.Function):
    """Layouts are changed in NumPy, whose calls cost a fraction of torch's."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        count, inputs, height, width = images.shape
        outputs, expected, size, _ = weight.shape
        if inputs != expected or min(height, width) <= size or images.dtype != torch.float32:
            raise RuntimeError(
                f"a {expected}-channel convolution cannot take {tuple(images.shape)}"
            )
        shape = (height, width, inputs, outputs, size)
        pooled = np.empty((count, (height - size + 1) // 2, (width - size + 1) // 2, outputs), "f")
        x, winner = _flat(images), np.empty(pooled.size, "f")
        taps = weight.detach().numpy().transpose(2, 3, 1, 0).ravel()
        kernel = forward_kernel(*shape, _lanes(outputs))
        kernel(count, x, taps, bias.detach().numpy(), pooled.ravel(), winner)
        context.save_for_backward(images, weight, bias)
        context.kept = count, shape, x, winner
        return torch.from_numpy(pooled.transpose(0, 3, 1, 2))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, weight, bias = context.saved_tensors
        if torch.is_grad_enabled():  # someone wants a second derivative, which torch's layers have
            source = images if images.requires_grad else images.detach().requires_grad_()
            pooled = functional.max_pool2d(functional.conv2d(source, weight, bias), 2).relu()
            return torch.autograd.grad(pooled, (source, weight, bias), gradient, create_graph=True)
        count, shape, x, winner = context.kept
        height, width, inputs, outputs, size = shape
        with_input, span = context.needs_input_grad[0], size * inputs
        taps, dweight = np.zeros((2, outputs, size, padded(span)), "f")
        taps[..., :span] = _flat(weight).reshape(outputs, size, span)
        dx = np.zeros((count if with_input else 0, height, width, inputs), "f")
        dbias = np.zeros(outputs, "f")
        kernel = backward_kernel(*shape, with_input)
        kernel(count, x, taps.ravel(), winner, _flat(gradient), dx.ravel(), dweight.ravel(), dbias)
        dweight = np.ascontiguousarray(dweight[..., :span]).reshape(outputs, size, size, inputs)
        return (
            torch.from_numpy(dx.transpose(0, 3, 1, 2)) if with_input else None,
            torch.from_numpy(dweight.transpose(0, 3, 1, 2)),
            torch.from_numpy(dbias),
        )
