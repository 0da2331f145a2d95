"""CPU kernels for what follows torch's convolution: batch norm, 2x2 max-pooling and ReLU.

`z`, the convolution's result, is channels-last. The pooled output and its gradient are in torch's
contiguous layout. For each output, `winners` holds the position in its window, from 1 to 4, or 0
if ReLU gave zero. Sums are given for each image apart, to be added up in float64.

Channels are taken in groups. The last group may overlap the one before, and then writes the same
values again.
"""

from collections.abc import Callable
from typing import Any

from fedstudy.training.engines.fused.compiling import FLOATS, compiled
from fedstudy.training.engines.fused.moves import ALL, transpose
from fedstudy.training.engines.fused.simd import (
    LANES,
    add,
    full_like,
    load,
    multiply_add,
    store,
    subtract,
    where_equal,
    where_greater,
)

GROUP = 2 * LANES


def _signature(arrays: int) -> str:
    return f"void(intp, {', '.join([FLOATS] * arrays)})"


@compiled(_signature(3))
def moments_kernel(channels: int, height: int, width: int) -> Callable[..., None]:
    """Each image's mean, and its sum of squares about that mean."""
    group = min(channels, GROUP)
    line = width * channels
    share = 1 / (height * width)

    def moments(count: int, z: Any, means: Any, squares: Any) -> None:
        for image in range(count):
            for start in range(0, channels, group):
                first = min(start, channels - group)
                corner = image * height * line + first
                zero = full_like(load(z, corner, 0, 1, group), 0.0)
                # Each row has a sum of its own, which rounds less and overlaps with the next.
                mean = zero
                for row in range(height):
                    total = zero
                    for at in range(row * line, (row + 1) * line, channels):
                        total = add(total, load(z, corner + at, 0, 1, group))
                    mean = multiply_add(total, full_like(total, share), mean)
                square = zero
                for row in range(height):
                    total = zero
                    for at in range(row * line, (row + 1) * line, channels):
                        deviation = subtract(load(z, corner + at, 0, 1, group), mean)
                        total = multiply_add(deviation, deviation, total)
                    square = add(square, total)
                store(means, image * channels + first, 0, mean)
                store(squares, image * channels + first, 0, square)

    return moments


@compiled(_signature(7))
def pool_kernel(channels: int, height: int, width: int) -> Callable[..., None]:
    """Pools z * scale + shift. `chosen` gets each winner's z, and `scratch` holds one output."""
    group = min(channels, GROUP)
    line = width * channels
    rows = height // 2
    columns = width // 2
    cells = rows * columns

    def pool(
        count: int,
        z: Any,
        scale: Any,
        shift: Any,
        out: Any,
        winners: Any,
        chosen: Any,
        scratch: Any,
    ) -> None:
        for image in range(count):
            output = image * cells * channels
            for start in range(0, channels, group):
                first = min(start, channels - group)
                factor = load(scale, first, 0, 1, group)
                offset = load(shift, first, 0, 1, group)
                for row in range(rows):
                    for column in range(columns):
                        corner = (image * height + 2 * row) * line + 2 * column * channels + first
                        best = winner = raw_best = full_like(factor, 0.0)
                        for n in range(4):
                            raw = load(z, corner + n // 2 * line + n % 2 * channels, 0, 1, group)
                            value = multiply_add(raw, factor, offset)
                            winner = where_greater(value, best, full_like(best, n + 1.0), winner)
                            raw_best = where_greater(value, best, raw, raw_best)
                            best = where_greater(value, best, value, best)
                        to = (row * columns + column) * channels + first
                        store(scratch, to, 0, best)
                        if winners.size:
                            store(winners, output + to, 0, winner)
                            store(chosen, output + to, 0, raw_best)
            transpose((scratch, 0, channels, ALL), (out, output, cells, ALL), cells, channels)

    return pool


@compiled(_signature(7))
def sums_kernel(channels: int, height: int, width: int) -> Callable[..., None]:
    """`passed` gets the gradient that ReLU lets through, channels-last.

    `sums` gets each image's sum of that, and `products` its sum of that x (chosen - mean).
    """
    group = min(channels, GROUP)
    cells = (height // 2) * (width // 2)

    def sum_up(
        count: int,
        dy: Any,
        winners: Any,
        chosen: Any,
        mean: Any,
        passed: Any,
        sums: Any,
        products: Any,
    ) -> None:
        for image in range(count):
            output = image * cells * channels
            transpose((dy, output, cells, ALL), (passed, output, channels, ALL), channels, cells)
            for start in range(0, channels, group):
                first = min(start, channels - group)
                centre = load(mean, first, 0, 1, group)
                total = product = zero = full_like(centre, 0.0)
                for at in range(output + first, output + cells * channels, channels):
                    winner = load(winners, at, 0, 1, group)
                    gradient = where_equal(winner, zero, zero, load(passed, at, 0, 1, group))
                    store(passed, at, 0, gradient)
                    total = add(total, gradient)
                    deviation = subtract(load(chosen, at, 0, 1, group), centre)
                    product = multiply_add(gradient, deviation, product)
                store(sums, image * channels + first, 0, total)
                store(products, image * channels + first, 0, product)

    return sum_up


@compiled(_signature(5))
def unpool_kernel(channels: int, height: int, width: int) -> Callable[..., None]:
    """dz = (z - mean) * slope + level, plus passed * scale at the winners.

    `terms` holds the mean, slope, level and scale of each channel, in that order.
    """
    group = min(channels, GROUP)
    line = width * channels
    rows = height // 2
    columns = width // 2

    def unpool(count: int, z: Any, winners: Any, passed: Any, terms: Any, dz: Any) -> None:
        for image in range(count):
            for start in range(0, channels, group):
                first = min(start, channels - group)
                mean = load(terms, first, 0, 1, group)
                slope = load(terms, channels + first, 0, 1, group)
                level = load(terms, 2 * channels + first, 0, 1, group)
                scale = load(terms, 3 * channels + first, 0, 1, group)
                for row in range(height):
                    for column in range(width):
                        at = (image * height + row) * line + column * channels + first
                        deviation = subtract(load(z, at, 0, 1, group), mean)
                        value = multiply_add(deviation, slope, level)
                        if row < 2 * rows and column < 2 * columns:
                            cell = (image * rows + row // 2) * columns + column // 2
                            winner = load(winners, cell * channels + first, 0, 1, group)
                            gradient = load(passed, cell * channels + first, 0, 1, group)
                            here = full_like(winner, 1.0 + row % 2 * 2 + column % 2)
                            with_gradient = multiply_add(gradient, scale, value)
                            value = where_equal(winner, here, with_gradient, value)
                        store(dz, at, 0, value)

    return unpool
