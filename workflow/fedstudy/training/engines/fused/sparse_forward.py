"""The kernel for convolution, 2x2 max-pooling and ReLU. Arrays are in torch's contiguous layout."""

from collections.abc import Callable
from typing import Any

from numba import uint64

from fedstudy.training.engines.fused.compiling import FLOATS, INTEGERS, compiled
from fedstudy.training.engines.fused.layer import Layer
from fedstudy.training.engines.fused.moves import ALL, transpose
from fedstudy.training.engines.fused.simd import (
    LANES,
    full_like,
    load,
    multiply_add,
    spread,
    store,
    where_greater,
)


def _channels_at_once(outputs: int) -> int:
    """As many as keep their sums in registers, with the least left over for the last pass."""
    choices = (6, 5, 4) if LANES == 16 else (3, 2)
    return min(outputs, min(choices, key=lambda channels: -outputs % channels))


@compiled(f"void(intp, {FLOATS}, {FLOATS}, {FLOATS}, {FLOATS}, {INTEGERS}, {FLOATS})")
def forward_kernel(layer: Layer) -> Callable[..., None]:
    """Each lane of a register holds another image, so that narrow layers fill registers too.

    An empty `winners` is not written. `scratch` holds `forward_scratch(layer)` values.
    """
    inputs, height, width, outputs, size, above, beside = layer
    rows, columns = layer.pooled
    line = layer.padded_width * inputs
    right = layer.depth  # from a position to the next pixel's
    below = layer.padded_width * layer.depth
    cells = rows * columns
    image_values = inputs * height * width
    output_values = outputs * cells
    filter_values = inputs * size * size
    channels = _channels_at_once(outputs)
    # The scratch space holds the input rows that one row of windows needs, then the two results.
    ring = size + 1
    best_at = ring * line * LANES
    winners_at = best_at + output_values * LANES

    def forward(
        count: int, x: Any, weight: Any, bias: Any, pooled: Any, winners: Any, scratch: Any
    ) -> None:
        for image in range(0, count, LANES):
            last = count - 1 - image  # spare lanes repeat the last image
            loaded = 0
            for row in range(rows):
                while loaded < 2 * row + ring:
                    start = loaded % ring * line * LANES
                    if above or beside:
                        for n in range(line * LANES):
                            scratch[uint64(start + n)] = 0
                    if above <= loaded < above + height:
                        for channel in range(inputs):
                            at = image * image_values + (channel * height + loaded - above) * width
                            to = start + (beside * inputs + channel) * LANES
                            source = (x, at, image_values, last)
                            transpose(source, (scratch, to, inputs * LANES, ALL), LANES, width)
                    loaded += 1
                for column in range(columns):
                    for group in range(0, outputs, channels):
                        first = min(group, outputs - channels)
                        # The window's four positions, in reading order.
                        a = b = c = d = spread(bias, first, 1, channels, LANES)
                        for down in range(size):
                            upper = (2 * row + down) % ring * line + 2 * column * inputs
                            lower = (2 * row + down + 1) % ring * line + 2 * column * inputs
                            for channel in range(inputs):
                                taps = first * filter_values + (channel * size + down) * size
                                for across in range(size):
                                    w = spread(
                                        weight, taps + across, filter_values, channels, LANES
                                    )
                                    at = (upper + across * inputs + channel) * LANES
                                    a = multiply_add(load(scratch, at, 0, channels, LANES), w, a)
                                    at += inputs * LANES
                                    b = multiply_add(load(scratch, at, 0, channels, LANES), w, b)
                                    at = (lower + across * inputs + channel) * LANES
                                    c = multiply_add(load(scratch, at, 0, channels, LANES), w, c)
                                    at += inputs * LANES
                                    d = multiply_add(load(scratch, at, 0, channels, LANES), w, d)
                        corner = 1 + 2 * (row * below + column * right)
                        best = winner = full_like(a, 0)
                        winner = where_greater(a, best, full_like(a, corner), winner)
                        best = where_greater(a, best, a, best)
                        winner = where_greater(b, best, full_like(a, corner + right), winner)
                        best = where_greater(b, best, b, best)
                        corner += below
                        winner = where_greater(c, best, full_like(a, corner), winner)
                        best = where_greater(c, best, c, best)
                        winner = where_greater(d, best, full_like(a, corner + right), winner)
                        best = where_greater(d, best, d, best)
                        to = (first * cells + row * columns + column) * LANES
                        store(scratch, best_at + to, cells * LANES, best)
                        store(scratch, winners_at + to, cells * LANES, winner)
            to = image * output_values
            source = (scratch, best_at, LANES, ALL)
            transpose(source, (pooled, to, output_values, last), output_values, LANES)
            if winners.size:
                source = (scratch, winners_at, LANES, ALL)
                transpose(source, (winners, to, output_values, last), output_values, LANES)

    return forward


def forward_scratch(layer: Layer) -> int:
    rows, columns = layer.pooled
    ring = (layer.size + 1) * layer.padded_width * layer.inputs
    return (ring + 2 * layer.outputs * rows * columns) * LANES
