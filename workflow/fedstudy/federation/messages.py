"""Read and write the records in Flower's messages."""

from collections.abc import Mapping
from typing import cast

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, Message, MetricRecord

from fedstudy.training.client import Weights

Arrays = dict[str, np.ndarray]

# The names of records in a message
PARAMETERS = "arrays"
BUFFERS = "buffers"
METRICS = "metrics"
# The metric by which Flower's strategies weigh a reply
WEIGHT = "num-examples"


def to_record(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    # Always in C order, or equal arrays could differ in their bytes and in the order of their sums.
    return ArrayRecord({name: Array(np.asarray(a, order="C")) for name, a in arrays.items()})


def from_record(record: object) -> Arrays:
    return {name: array.numpy() for name, array in cast(ArrayRecord, record).items()}


def to_arrays(weights: Weights) -> Arrays:
    """Views of the tensors where they are on the CPU. NumPy has no bfloat16, so that is widened."""
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        for name, tensor in weights.items()
    }


def to_weights(arrays: Arrays, device: torch.device) -> Weights:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def model_key(message: Message) -> str:
    """The name of the record that holds the model. If a strategy renamed it, it is the first."""
    names = [name for name in message.content.array_records if name != BUFFERS]
    return PARAMETERS if PARAMETERS in names else names[0]


def parameters_of(message: Message) -> Arrays:
    return from_record(message.content[model_key(message)])


def set_parameters(message: Message, arrays: Arrays) -> None:
    message.content[model_key(message)] = to_record(arrays)


def metrics_of(message: Message) -> MetricRecord:
    return cast(MetricRecord, message.content[METRICS])


def successful(replies: list[Message]) -> list[Message]:
    return [reply for reply in replies if not reply.has_error()]


def flatten(arrays: Arrays) -> np.ndarray:
    """All the values as one float64 vector."""
    return np.concatenate([array.ravel() for array in arrays.values()], dtype=np.float64)


def unflatten(vector: np.ndarray, like: Arrays) -> Arrays:
    """The reverse of `flatten`, with the names, shapes and types of `like`."""
    pieces = np.split(vector, np.cumsum([array.size for array in like.values()])[:-1])
    return {
        name: piece.reshape(array.shape).astype(array.dtype)
        for (name, array), piece in zip(like.items(), pieces, strict=True)
    }


def is_finite(arrays: Arrays) -> bool:
    return all(np.isfinite(array).all() for array in arrays.values())
