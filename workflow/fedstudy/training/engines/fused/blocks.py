"""Choose the kernels for a block's calls."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedstudy.training.engines.fused.arrays import flat
from fedstudy.training.engines.fused.calls import Call, normalise
from fedstudy.training.engines.fused.dense_block import DenseBlock
from fedstudy.training.engines.fused.layer import Layer
from fedstudy.training.engines.fused.sparse_block import SparseBlock
from fedstudy.training.engines.fused.steps import Kernel

HAS_VECTORS = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
WIDEST_ROW = 160  # kernel width x input channels; torch's convolution is faster on wider layers


def run(calls: tuple[Call, ...], inputs: tuple[Any, ...]) -> tuple[Tensor, Kernel] | None:
    if not HAS_VECTORS:
        return None
    padding = calls[0].options["padding"]
    batch_norm = calls[1] if calls[1].function is normalise else None
    outputs, channels, size, _ = inputs[1].shape
    _, _, height, width = inputs[0].shape
    layer = Layer(channels, height, width, outputs, size, *padding)
    fits_int32 = layer.positions < 2**31
    # The sparse kernel multiplies the padding too, and zero times infinity is NaN.
    pads_safely = not any(padding) or np.isfinite(flat(inputs[1])).all()
    if batch_norm is None and size * channels <= WIDEST_ROW and fits_int32 and pads_safely:
        sparse = SparseBlock(layer)
        return sparse.forward(*inputs), sparse
    dense = DenseBlock(padding, batch_norm)
    pooled = dense.forward(*inputs)
    return None if pooled is None else (pooled, dense)
