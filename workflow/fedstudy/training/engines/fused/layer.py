"""The sizes of a convolution, and the layout in which the sparse kernels name its positions."""

import math
from typing import NamedTuple


class Layer(NamedTuple):
    """The sizes that a kernel is compiled for.

    A position is an offset into one image, padded and channels-last. For each output, the forward
    kernel notes in `winners` 1 + the position of the winning patch, or 0 if ReLU gave zero.
    """

    inputs: int
    height: int
    width: int
    outputs: int
    size: int
    above: int  # rows of padding on each side
    beside: int  # columns of padding on each side

    @property
    def depth(self) -> int:
        """The values kept for a pixel: its channels, rounded up to whole vectors unless few.

        A processor stalls when it loads a vector that partly overlaps one that it has just stored.
        """
        return self.inputs if self.inputs <= 4 else math.ceil(self.inputs / 8) * 8

    @property
    def padded_width(self) -> int:
        return self.width + 2 * self.beside

    @property
    def positions(self) -> int:
        return (self.height + 2 * self.above) * self.padded_width * self.depth

    @property
    def pooled(self) -> tuple[int, int]:
        rows = self.height + 2 * self.above - self.size + 1
        columns = self.padded_width - self.size + 1
        return rows // 2, columns // 2
