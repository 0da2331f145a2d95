"""Read and write the records in Flower's messages."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord

Arrays = dict[str, np.ndarray]
PARAMETERS, BUFFERS, METRICS, WEIGHT = "arrays", "buffers", "metrics", "num-examples"


def to_record(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    # One memory order, or equal arrays would differ in bytes and in the order of their sums.
    return ArrayRecord({name: Array(np.asarray(a, order="C")) for name, a in arrays.items()})


def from_record(record: object) -> Arrays:
    return {name: array.numpy() for name, array in cast(ArrayRecord, record).items()}


def parameters_of(message: Message) -> Arrays:
    return from_record(message.content[PARAMETERS])


def metrics_of(message: Message) -> MetricRecord:
    return cast(MetricRecord, message.content[METRICS])


def flatten(arrays: Arrays) -> np.ndarray:
    """One float64 vector."""
    return np.concatenate([array.ravel() for array in arrays.values()], dtype=np.float64)


def unflatten(vector: np.ndarray, like: Arrays) -> Arrays:
    pieces = np.split(vector, np.cumsum([array.size for array in like.values()])[:-1])
    return {
        name: piece.reshape(array.shape).astype(array.dtype)
        for (name, array), piece in zip(like.items(), pieces, strict=True)
    }


def is_finite(arrays: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())
