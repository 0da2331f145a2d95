"""A round's updates, and the few things that robust rules ask about them."""

from collections.abc import Iterator
from copy import copy
from typing import Any, Self

import numpy as np
from flwr.app import Message

from fedstudy.federation.messages import (
    WEIGHT,
    Arrays,
    is_finite,
    metrics_of,
    parameter_views,
    unflatten,
)

BLOCK_VALUES = 2**19  # few enough for a CPU's cache
Matrix = Any  # NumPy's, or a sparse one of SciPy's


class Updates:
    """The updates u_i = w_i - w, as the rows of a matrix that is never built whole.

    It would take as much memory as the replies, so they are read a few columns at a time. Replies
    that are not finite are left out, and counted in `set_aside`.
    """

    def __init__(self, replies: list[Message], start: Arrays) -> None:
        finite = finite_replies(replies)
        self.set_aside = len(replies) - len(finite)
        self.sizes = np.array([metrics_of(reply)[WEIGHT] for reply in finite], float)  # as claimed
        self._layout = start
        self._origin = np.concatenate([array.ravel() for array in start.values()])
        self._models = [parameter_views(reply) for reply in finite]
        self._mixing: Matrix | None = None
        self._products: np.ndarray | None = None  # among the rows as they were before any mixing

    def __len__(self) -> int:
        return len(self.sizes)

    def attackers_left(self, allowed_for: int) -> int:
        """How many of `allowed_for` attackers may still be among the rows.

        Each reply that was set aside counts as one of them, and the rest are under half the rows.
        """
        return max(0, min(allowed_for - self.set_aside, (len(self) - 1) // 2))

    def mixed(self, mixing: Matrix) -> Self:
        """The rows of `mixing @ updates`, which are worked out only as they are needed."""
        mixed = copy(self)
        mixed._mixing = mixing if self._mixing is None else mixing @ self._mixing
        mixed.sizes = np.ones(mixing.shape[0])
        return mixed

    def inner_products(self) -> np.ndarray:
        """Of all pairs of rows, in float64, or close updates' distances would cancel to noise."""
        if self._products is None:
            blocks = self._unmixed(np.float64)
            self._products = np.asarray(sum(block @ block.T for _, block in blocks))
        if self._mixing is None:
            return self._products
        return self._mixing @ (self._mixing @ self._products).T

    def squared_distances(self) -> np.ndarray:
        products = self.inner_products()
        distances = np.add.outer(products.diagonal(), products.diagonal()) - 2 * products
        return np.maximum(distances + distances.T, 0) / 2  # exactly symmetric, so ties stay ties

    def distances_to(self, point: np.ndarray) -> np.ndarray:
        squares = np.zeros(len(self))
        for columns, block in self._blocks():
            block -= point[columns].astype(block.dtype)
            squares += _squared_norms(block)
        return np.sqrt(squares)

    def norms(self) -> np.ndarray:
        return np.sqrt(sum(_squared_norms(block) for _, block in self._blocks()))

    def products_with(self, vector: np.ndarray) -> np.ndarray:
        products = sum(block @ vector[columns] for columns, block in self._unmixed(np.float64))
        return np.asarray(products) if self._mixing is None else self._mixing @ products

    def weighted_sum(self, weights: np.ndarray) -> np.ndarray:
        if self._mixing is not None:
            weights = weights @ self._mixing
        used = np.flatnonzero(weights)
        weights = weights[used].astype(self._origin.dtype)
        return np.concatenate([weights @ block for _, block in self._unmixed(rows=used)])

    def mean_of(self, rows: Any) -> np.ndarray:
        return self.weighted_sum(np.bincount(rows, minlength=len(self)) / len(rows))

    def sorted_columns(self, rows: Any = slice(None)) -> Iterator[np.ndarray]:
        """Blocks with a row for each coordinate, which has that coordinate's values in order.

        NumPy sorts values that lie side by side many times faster than it finds their median.
        """
        for _, block in self._blocks():
            values = np.ascontiguousarray(block[rows].T)
            values.sort()
            yield values

    def model_after(self, update: np.ndarray) -> Arrays:
        return unflatten(self._origin + update, self._layout)

    def models(self) -> Iterator[Arrays]:
        """Each row as a whole model."""
        matrix = np.empty((len(self), len(self._origin)), self._origin.dtype)
        for columns, block in self._blocks():
            matrix[:, columns] = block
        return map(self.model_after, matrix)

    def _blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Like `_unmixed`, but with the rows as preaggregation has mixed them."""
        mixing = None if self._mixing is None else self._mixing.astype(self._origin.dtype)
        for columns, block in self._unmixed():
            yield columns, block if mixing is None else mixing @ block

    def _unmixed(
        self, dtype: Any = None, rows: np.ndarray | None = None
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """The clients' own updates, a few columns at a time. Each block overwrites the last."""
        models = self._models if rows is None else [self._models[row] for row in rows]
        width = max(1, BLOCK_VALUES // max(1, len(models)))
        space = np.empty(len(models) * width, dtype or self._origin.dtype)
        done = 0
        for name, array in self._layout.items():
            values = [model[name].ravel() for model in models]
            for first in range(0, array.size, width):
                count = min(width, array.size - first)
                columns = slice(done, done + count)
                origin = self._origin[columns]
                block = space[: len(models) * count].reshape(len(models), count)
                for row, own in zip(block, values, strict=True):
                    np.subtract(own[first : first + count], origin, out=row)
                done += count
                yield columns, block


@np.errstate(over="ignore")
def _squared_norms(block: np.ndarray) -> np.ndarray:
    squares = np.vecdot(block, block).astype(np.float64)
    for row in np.flatnonzero(np.isinf(squares)):  # only the square is too large for float32
        squares[row] = np.sum(block[row].astype(np.float64) ** 2)
    return squares


def finite_replies(replies: list[Message]) -> list[Message]:
    return [reply for reply in replies if is_finite(parameter_views(reply))]


def clipping_factors(norms: np.ndarray, radius: float) -> np.ndarray:
    """min(1, radius / norm), also where both are zero."""
    return np.divide(radius, norms, out=np.ones(len(norms)), where=norms > radius)
