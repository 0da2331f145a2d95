"""Run a block's calls as a kernel."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedstudy.training.engines.fused.calls import Call
from fedstudy.training.engines.fused.kernels import backward_kernel, forward_kernel
from fedstudy.training.engines.fused.simd import padded

# Output channels per pass that keep all sums in registers.
LANES = {"AVX512": (32, 16, 8), "AVX2": (16, 8)}.get(torch.backends.cpu.get_cpu_capability(), ())


def run_kernel(calls: tuple[Call, ...], inputs: tuple[Any, ...]) -> tuple[Tensor, Any] | None:
    """The block's output and what its backward pass needs, or None if no kernel suits it."""
    if len(calls) != 3 or any(calls[0].options["padding"]) or inputs[2] is None:
        return None
    images, weight, bias = inputs
    count, channels, height, width = images.shape
    outputs, _, size, _ = weight.shape
    lanes = _lanes(outputs)
    if lanes is None or channels * height * width > 2**24:
        return None
    shape = (height, width, channels, outputs, size)
    pooled = np.empty((count, (height - size + 1) // 2, (width - size + 1) // 2, outputs), "f")
    x = _flat(images)
    winner = np.empty(pooled.size, "f")
    taps = weight.detach().numpy().transpose(2, 3, 1, 0).ravel()
    forward_kernel(*shape, lanes)(count, x, taps, bias.detach().numpy(), pooled.ravel(), winner)
    return _planar(pooled), _Kept(shape, x, winner)


def _lanes(outputs: int) -> int | None:
    if LANES and outputs <= LANES[0]:
        return outputs
    return next((lanes for lanes in LANES if outputs % lanes == 0), None)


def _flat(tensor: Tensor) -> np.ndarray:
    return tensor.detach().numpy().transpose(0, 2, 3, 1).ravel()


def _planar(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.transpose(0, 3, 1, 2).copy())


class _Kept:
    def __init__(self, shape: tuple[int, ...], x: np.ndarray, winner: np.ndarray) -> None:
        self.shape = shape
        self.x = x
        self.winner = winner

    def backward(self, gradient: Tensor, saved: Any, needed: Any) -> tuple[Tensor | None, ...]:
        height, width, inputs, outputs, size = self.shape
        count = len(gradient)
        span = size * inputs
        taps, dweight = np.zeros((2, outputs, size, padded(span)), "f")
        taps[..., :span] = _flat(saved[1]).reshape(outputs, size, span)
        dx = np.zeros((count if needed[0] else 0, height, width, inputs), "f")
        dbias = np.zeros(outputs, "f")
        kernel = backward_kernel(*self.shape, needed[0])
        dy = _flat(gradient)
        kernel(count, self.x, taps.ravel(), self.winner, dy, dx.ravel(), dweight.ravel(), dbias)
        dweight = np.ascontiguousarray(dweight[..., :span]).reshape(outputs, size, size, inputs)
        return _planar(dx) if needed[0] else None, _planar(dweight), torch.from_numpy(dbias)
