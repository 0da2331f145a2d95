"""Convolutions as matrix products, for a stack of clients.

vmap would turn each client's convolution into one group of a grouped convolution, which cuDNN does
slowly. It turns a matrix product into one batched product.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.modules.utils import _pair
from torch.overrides import TorchFunctionMode


class ConvolveByProducts(TorchFunctionMode):
    """While this is active, `conv2d` is `convolve`."""

    def __torch_function__(
        self, function: Callable[..., Any], _: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return (convolve if function is torch.conv2d else function)(*args, **kwargs or {})


def convolve(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.conv2d`, to which it leaves the unusual cases."""
    if groups != 1 or _pair(dilation) != (1, 1) or isinstance(padding, str) or input.dim() != 4:
        return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
    (above, beside), (down, across) = _pair(padding), _pair(stride)
    padded = functional.pad(input, (beside, beside, above, above))
    # Views of (example, channel, row, column, kernel row, kernel column)
    patches = padded.unfold(2, weight.shape[2], down).unfold(3, weight.shape[3], across)
    output = torch.einsum("bcyxij,ocij->boyx", patches, weight)
    # Contiguous, as a model that calls `view` on it expects.
    return (output if bias is None else output + bias[:, None, None]).contiguous()
