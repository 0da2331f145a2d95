"""A block for narrow convolutions with no batch norm, done wholly by our own kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedstudy.training.engines.fused.arrays import aligned, flat
from fedstudy.training.engines.fused.layer import Layer
from fedstudy.training.engines.fused.sparse_backward import backward_kernel, backward_scratch
from fedstudy.training.engines.fused.sparse_forward import forward_kernel, forward_scratch
from fedstudy.training.engines.fused.steps import Gradients


class SparseBlock:
    """One use of the kernels for convolution, pooling and ReLU."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.winners = np.empty(0, np.int32)

    def forward(self, images: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        layer = self.layer
        count = images.shape[0]
        pooled = torch.empty(count, layer.outputs, *layer.pooled, dtype=torch.float32)
        if torch.is_grad_enabled():
            self.winners = np.empty(pooled.numel(), np.int32)
        offsets = np.zeros(layer.outputs, np.float32) if bias is None else flat(bias)
        scratch = aligned(forward_scratch(layer))
        kernel = forward_kernel(layer)
        kernel(count, flat(images), flat(weight), offsets, flat(pooled), self.winners, scratch)
        return pooled

    def backward(
        self, gradient: Tensor, inputs: tuple[Any, ...], needed: tuple[bool, ...]
    ) -> Gradients | None:
        layer = self.layer
        images, weight, _ = inputs
        count = gradient.shape[0]
        # The kernel checks no bounds, and `tensor.data = ...` can change a saved tensor's size.
        if images.shape != (count, layer.inputs, layer.height, layer.width):
            return None
        if weight.shape != (layer.outputs, layer.inputs, layer.size, layer.size):
            return None
        dx = np.empty(images.shape if needed[0] else 0, np.float32)
        dweight = np.empty(weight.shape, np.float32)
        dbias = np.zeros(layer.outputs, np.float32)
        finite = backward_kernel(layer, needed[0])(
            count,
            flat(images),
            flat(weight),
            self.winners,
            flat(gradient),
            dx.ravel(),
            dweight.ravel(),
            dbias,
            aligned(backward_scratch(layer)),
        )
        return tuple(map(torch.from_numpy, (dx, dweight, dbias))) if finite else None
