"""Recognise the torch calls that the kernels can do, however they are spelled.

Each reader has the parameters of the torch function that it stands for, and gives None for
arguments that are unusual or wrong. Such a call is left to torch, and so is its error message.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(slots=True)
class Call:
    """`function(images, *parameters, **options)`, where `images` is the value before it."""

    function: Callable[..., Tensor]
    parameters: tuple[Any, ...] = ()  # tensors that may need a gradient, or None
    options: dict[str, Any] = field(default_factory=dict)
    in_place: bool = False

    def output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        count, channels, height, width = shape
        if self.function is pool:
            return count, channels, height // 2, width // 2
        if self.function is torch.conv2d:
            outputs, _, rows, columns = self.parameters[0].shape
            above, beside = self.options["padding"]
            return count, outputs, height + 2 * above - rows + 1, width + 2 * beside - columns + 1
        return shape

    def make_repeatable(self) -> None:
        """Once batch norm has run, a repeat must not update its statistics or read newer ones."""
        for name in ("running_mean", "running_var"):
            if self.options.get(name) is not None:
                self.options[name] = (
                    None if self.options["training"] else self.options[name].clone()
                )


def pool(images: Tensor) -> Tensor:
    return functional.max_pool2d(images, 2)


def normalise(images: Tensor, weight: Tensor | None, bias: Tensor | None, **options: Any) -> Tensor:
    return functional.batch_norm(images, weight=weight, bias=bias, **options)


def read(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    """The call that is made on args[0], if a kernel can do it."""
    reader = _READERS.get(function)
    if reader is None or not args:
        return None
    try:
        return reader(*args, **kwargs)
    except TypeError:  # such as `out=`
        return None


def read_layer(layer: nn.Module, images: Any) -> Call | None:
    """The call that torch's own convolution or pooling layer makes, if a kernel can do it."""
    if type(layer) is nn.Conv2d and layer.padding_mode == "zeros":
        geometry = (layer.stride, layer.padding, layer.dilation, layer.groups)
        return _read_convolution(images, layer.weight, layer.bias, *geometry)
    if type(layer) is nn.MaxPool2d:
        window = (layer.kernel_size, layer.stride, layer.padding, layer.dilation)
        return _read_pool(images, *window, layer.ceil_mode, layer.return_indices)
    return None


def _pair(value: Any) -> tuple[int, int] | None:
    """torch takes one number for both directions, or one for each."""
    if type(value) is int:
        return value, value
    if type(value) in (tuple, list) and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value[0], value[1]
    return None


def _is_ordinary(tensor: Any) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.dtype is torch.float32
        and tensor.is_cpu
        and tensor.layout is torch.strided
        and not tensor.is_nested
        and not tensor.is_neg()
    )


def _is_planar(tensor: Any) -> bool:
    """Stricter than is_contiguous(): torch reads the strides of size 1 to choose a layout."""
    if not _is_ordinary(tensor) or tensor.dim() != 4 or tensor.numel() == 0:
        return False
    _, channels, height, width = tensor.shape
    return tensor.stride() == (channels * height * width, height * width, width, 1)


def _is_vector_or_none(tensor: Any, length: int) -> bool:
    if tensor is None:
        return True
    return _is_ordinary(tensor) and tensor.shape == (length,) and tensor.is_contiguous()


def _read_convolution(
    images: Any,
    weight: Any,
    bias: Any = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: Any = 1,
) -> Call | None:
    if _pair(stride) != (1, 1) or _pair(dilation) != (1, 1) or _pair(groups) != (1, 1):
        return None
    if not (_is_planar(images) and _is_planar(weight)):
        return None
    outputs, inputs, size, columns = weight.shape
    if size != columns or inputs != images.shape[1]:
        return None
    if padding == "valid":
        padding = 0
    elif padding == "same" and size % 2 == 1:
        padding = size // 2
    padding = _pair(padding)
    if padding is None or min(padding) < 0 or not _is_vector_or_none(bias, outputs):
        return None
    call = Call(torch.conv2d, (weight, bias), {"padding": padding})
    has_a_window = min(call.output_shape(images.shape)[2:]) >= 2
    return call if has_a_window else None


def _read_batch_norm(
    images: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: Any = False,
    momentum: Any = 0.1,
    eps: Any = 1e-5,
) -> Call | None:
    if not _is_ordinary(images) or images.dim() != 4:
        return None
    vectors = (running_mean, running_var, weight, bias)
    if not all(_is_vector_or_none(vector, images.shape[1]) for vector in vectors):
        return None
    if type(training) is not bool or not type(momentum) is type(eps) is float or eps <= 0:
        return None
    if running_mean is None or running_var is None:
        if running_mean is not running_var or not training:
            return None
    elif running_mean.requires_grad or running_var.requires_grad:
        return None
    options = {
        "running_mean": running_mean,
        "running_var": running_var,
        "training": training,
        "momentum": momentum,
        "eps": eps,
    }
    return Call(normalise, (weight, bias), options)


def _read_pool(
    images: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> Call | None:
    halves = _pair(kernel_size) == (2, 2) and (stride is None or _pair(stride) == (2, 2))
    dense = _pair(padding) == (0, 0) and _pair(dilation) == (1, 1)
    if halves and dense and ceil_mode is False and return_indices is False:
        return Call(pool)
    return None


def _read_relu(images: Any, inplace: Any = False) -> Call:
    return Call(torch.relu, in_place=bool(inplace))


def _read_relu_in_place(images: Any) -> Call:
    return Call(torch.relu, in_place=True)


_READERS: dict[Any, Callable[..., Call | None]] = {
    torch.conv2d: _read_convolution,
    functional.batch_norm: _read_batch_norm,
    functional.max_pool2d: _read_pool,
    torch.max_pool2d: _read_pool,
    functional.relu: _read_relu,
    torch.relu: _read_relu,
    Tensor.relu: _read_relu,
    torch.relu_: _read_relu_in_place,
    Tensor.relu_: _read_relu_in_place,
}
