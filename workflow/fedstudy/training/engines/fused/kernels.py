"""CPU kernels for convolution, 2x2 max-pooling and ReLU as one step, on flat channels-last arrays.

Pooling and ReLU let the gradient through at one position in four at most. The forward pass notes
which, and the backward pass visits those alone, where a dense library multiplies all the zeros.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import njit, uint64

from fedstudy.training.engines.fused.simd import (
    add,
    full_like,
    load,
    multiply_add,
    padded,
    store,
    where_greater,
)

CLOSED = -1  # in place of a winning position, where ReLU gave zero

# Not cached on disk: Numba's cache can mix up kernels that two processes save at once.


@cache
def forward_kernel(
    height: int, width: int, inputs: int, outputs: int, size: int, lanes: int
) -> Callable[..., None]:
    """Weights are laid out as (size, size, inputs, outputs); `lanes` outputs are done at once."""
    rows, columns = (height - size + 1) // 2, (width - size + 1) // 2
    line, span = width * inputs, size * inputs

    @njit(inline="always")
    def convolve(x: Any, start: int, weight: Any, bias: Any, first: int) -> Any:
        """The four positions of one pooling window."""
        a = b = c = d = load(bias, first, 0, 1, lanes)
        for row in range(size):
            # Each row has sums of its own, so the processor can overlap it with the next.
            e = f = g = h = full_like(a, 0)
            for tap in range(span):
                w = load(weight, (row * span + tap) * outputs + first, 0, 1, lanes)
                at = start + row * line + tap
                # Unsigned, or Numba tests every index for wrap-around.
                e = multiply_add(full_like(w, x[uint64(at)]), w, e)
                f = multiply_add(full_like(w, x[uint64(at + inputs)]), w, f)
                g = multiply_add(full_like(w, x[uint64(at + line)]), w, g)
                h = multiply_add(full_like(w, x[uint64(at + line + inputs)]), w, h)
            a, b, c, d = add(a, e), add(b, f), add(c, g), add(d, h)
        return a, b, c, d

    @njit
    def forward(count: int, x: Any, weight: Any, bias: Any, pooled: Any, winner: Any) -> None:
        for image in range(count):
            for first in range(0, outputs, lanes):
                for row in range(rows):
                    for column in range(columns):
                        corner = 2 * (row * line + column * inputs)
                        window = convolve(x, image * height * line + corner, weight, bias, first)
                        best, place = full_like(window[0], 0), full_like(window[0], CLOSED)
                        for n in range(4):
                            here = full_like(best, corner + n // 2 * line + n % 2 * inputs)
                            place = where_greater(window[n], best, here, place)
                            best = where_greater(window[n], best, window[n], best)
                        out = ((image * rows + row) * columns + column) * outputs + first
                        store(pooled, out, 0, best)
                        store(winner, out, 0, place)

    return forward


@cache
def backward_kernel(
    height: int, width: int, inputs: int, outputs: int, size: int, with_input: bool
) -> Callable[..., None]:
    """Weights and their gradient are laid out as (outputs, size, padded(size * inputs))."""
    cells = ((height - size + 1) // 2) * ((width - size + 1) // 2)
    line, span = width * inputs, size * inputs
    stride = padded(span)

    @njit
    def backward(
        count: int, x: Any, weight: Any, winner: Any, dy: Any, dx: Any, dweight: Any, dbias: Any
    ) -> None:
        patches, slopes = np.empty(cells + 1, np.float32), np.empty(cells + 1, np.float32)
        for image in range(count):
            corner = image * height * line
            for channel in range(outputs):
                found = 0
                for cell in range(cells):  # listed without a branch, which would mispredict
                    index = uint64((image * cells + cell) * outputs + channel)
                    place = winner[index]
                    patches[uint64(found)], slopes[uint64(found)] = place, dy[index]
                    found += place != CLOSED
                taps, bias = channel * size * stride, np.float32(0)
                total = load(dweight, taps, stride, size, stride)
                for n in range(found):
                    patch = load(x, corner + int(patches[n]), line, size, span)
                    total = multiply_add(full_like(patch, slopes[n]), patch, total)
                    bias += slopes[n]
                store(dweight, taps, stride, total)
                dbias[channel] += bias
                if with_input:
                    kernel = load(weight, taps, stride, size, stride)
                    for n in range(found):
                        at = corner + int(patches[n])
                        patch = load(dx, at, line, size, span)
                        patch = multiply_add(full_like(patch, slopes[n]), kernel, patch)
                        store(dx, at, line, patch)

    return backward
