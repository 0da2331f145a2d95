"""The backward kernel for convolution, 2x2 max-pooling and ReLU.

Pooling and ReLU let the gradient through at one position in four at most. This kernel visits
those alone, where a dense library multiplies all the zeros. Arrays come and go in torch's
contiguous layout.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import uint64

from fedstudy.training.engines.fused.compiling import FLOATS, INTEGERS, compiled
from fedstudy.training.engines.fused.layer import Layer
from fedstudy.training.engines.fused.moves import ALL, keep_where_set, transpose
from fedstudy.training.engines.fused.simd import (
    LANES,
    add,
    add_product,
    full_like,
    load,
    multiply_add,
    store,
)


@compiled(f"boolean(intp, {FLOATS}, {FLOATS}, {INTEGERS}, " + ", ".join([FLOATS] * 5) + ")")
def backward_kernel(layer: Layer, with_input: bool) -> Callable[..., bool]:
    """False, with the work unfinished, if an input or a weight is infinite or NaN.

    torch multiplies those by the zeros that this kernel skips, and gets NaN. `dbias` starts as
    zeros, and `scratch` holds `backward_scratch(layer)` values.
    """
    inputs, height, width, outputs, size, above, beside = layer
    rows, columns = layer.pooled
    depth = layer.depth
    line = layer.padded_width * depth
    cells = rows * columns
    plane = height * width
    area = size * size
    span = size * depth
    filter_values = inputs * area
    kept_values = depth * area  # of one filter in the scratch space
    interior = above * line + beside * depth
    # Without padding at the sides, a whole image can be moved as one long row.
    moved_rows = height if beside else 1
    moved_width = plane // moved_rows
    # The scratch space holds these, all channels-last, after one padded image.
    padded_values = layer.positions
    dx_at = padded_values
    weight_at = 2 * padded_values
    dweight_at = weight_at + outputs * kept_values
    end = dweight_at + outputs * kept_values

    def backward(
        count: int,
        x: Any,
        weight: Any,
        winners: Any,
        dy: Any,
        dx: Any,
        dweight: Any,
        dbias: Any,
        scratch: Any,
    ) -> bool:
        patches = np.empty(cells + LANES, np.int32)
        gradients = np.empty(cells + LANES, np.float32)
        for n in range(end):
            scratch[uint64(n)] = 0
        unusual = False
        for n in range(outputs * filter_values):
            unusual |= not np.isfinite(weight[uint64(n)])
        if with_input:
            for channel in range(outputs):
                at = channel * filter_values
                target = (scratch, weight_at + channel * kept_values, depth, ALL)
                transpose((weight, at, area, ALL), target, inputs, area)
        for image in range(count):
            start = image * inputs * plane
            for n in range(inputs * plane):
                unusual |= not np.isfinite(x[uint64(start + n)])
            if unusual:
                return False
            for row in range(moved_rows):
                at = start + row * width
                to = interior + row * line
                if inputs == 1:
                    for n in range(moved_width):
                        scratch[uint64(to + n)] = x[uint64(at + n)]
                else:
                    transpose((x, at, plane, ALL), (scratch, to, depth, ALL), inputs, moved_width)
            for channel in range(outputs):
                at = (image * outputs + channel) * cells
                found = keep_where_set(winners, dy, at, cells, patches, gradients)
                taps = channel * kept_values
                # Summed for each image apart, which loses less to rounding than one long sum.
                total = full_like(load(scratch, 0, 0, size, span), 0.0)
                bias = np.float32(0)
                for n in range(found):
                    patch = load(scratch, patches[uint64(n)] - 1, line, size, span)
                    total = multiply_add(full_like(patch, gradients[uint64(n)]), patch, total)
                    bias += gradients[uint64(n)]
                earlier = load(scratch, dweight_at + taps, span, size, span)
                store(scratch, dweight_at + taps, span, add(earlier, total))
                dbias[uint64(channel)] += bias
                if with_input:
                    w = load(scratch, weight_at + taps, span, size, span)
                    for n in range(found):
                        at = dx_at + patches[uint64(n)] - 1
                        add_product(scratch, at, line, full_like(w, gradients[uint64(n)]), w)
            if with_input:
                for row in range(moved_rows):
                    source = (scratch, dx_at + interior + row * line, depth, ALL)
                    transpose(source, (dx, start + row * width, plane, ALL), moved_width, inputs)
                for n in range(padded_values):
                    scratch[uint64(dx_at + n)] = 0
        for channel in range(outputs):
            at = channel * filter_values
            source = (scratch, dweight_at + channel * kept_values, depth, ALL)
            transpose(source, (dweight, at, area, ALL), area, inputs)
        return True

    return backward


def backward_scratch(layer: Layer) -> int:
    return 2 * (layer.positions + layer.outputs * layer.depth * layer.size**2)
