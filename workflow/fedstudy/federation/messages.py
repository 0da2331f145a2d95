"""Read and write the records in Flower's messages."""

import io
import math
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import cast

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from numpy.lib import format as npy

from fedstudy.training.client import Weights

Arrays = dict[str, np.ndarray]

# The names of records in a message
PARAMETERS = "arrays"
BUFFERS = "buffers"
METRICS = "metrics"
# The metric by which Flower's strategies weigh a reply
WEIGHT = "num-examples"
NUMPY_FORMAT = "numpy.ndarray"  # Flower's name for the bytes of an .npy file


def to_record(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    """The record that Flower would make, with each array's values copied only once."""
    record = ArrayRecord()
    for name, given in arrays.items():
        # Always in C order, or equal arrays could differ in their bytes and in the order of sums.
        array = np.asarray(given, order="C")
        dtype = _name_of(array.dtype)
        data = b"".join((_npy_header(dtype, array.shape), array.data))
        record[name] = Array(dtype, array.shape, NUMPY_FORMAT, data)
    return record


def from_record(record: object) -> Arrays:
    return {name: view.copy() for name, view in views_of(record).items()}


def views_of(record: object) -> Arrays:
    """A record's arrays without a copy. They are read-only."""
    return {name: _view_of(array) for name, array in cast(ArrayRecord, record).items()}


def _view_of(array: Array) -> np.ndarray:
    if array.stype == NUMPY_FORMAT:
        header = _npy_header(array.dtype, tuple(array.shape))
        if array.data.startswith(header):  # unless another's code has stored it in Fortran order
            return np.frombuffer(array.data, array.dtype, offset=len(header)).reshape(array.shape)
    return array.numpy()


@lru_cache(maxsize=4096)
def _npy_header(dtype: str, shape: tuple[int, ...]) -> bytes:
    """Writing or parsing this takes NumPy longer than copying a small model does."""
    header = io.BytesIO()
    fields = {"descr": npy.dtype_to_descr(np.dtype(dtype)), "fortran_order": False, "shape": shape}
    npy.write_array_header_1_0(header, fields)
    return header.getvalue()


_name_of = cache(str)  # NumPy works a type's name out anew each time


def to_arrays(weights: Weights) -> Arrays:
    """Views of the tensors where they are on the CPU. NumPy has no bfloat16, so that is widened."""
    return {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        for name, tensor in weights.items()
    }


def to_weights(arrays: Arrays, device: torch.device) -> Weights:
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}


def copied_to_weights(arrays: Arrays, device: torch.device) -> Weights:
    """Like `to_weights`, but changing the tensors never changes `arrays`."""
    return to_weights({name: array.copy() for name, array in arrays.items()}, device)


def holds_model(reply: Message) -> bool:
    """False for an error, and for the reply to a request to evaluate."""
    return reply.has_content() and bool(reply.content.array_records)


def model_key(message: Message) -> str:
    """The name of the record that holds the model. If a strategy renamed it, it is the first."""
    if isinstance(message.content.get(PARAMETERS), ArrayRecord):
        return PARAMETERS
    return next(name for name in message.content.array_records if name != BUFFERS)


def parameters_of(message: Message) -> Arrays:
    return from_record(message.content[model_key(message)])


def parameter_views(message: Message) -> Arrays:
    """Like `parameters_of`, but read-only and without a copy."""
    return views_of(message.content[model_key(message)])


def set_parameters(message: Message, arrays: Arrays) -> None:
    record = to_record(arrays)
    free_parameters(message)
    message.content[model_key(message)] = record


def free_parameters(reply: Message) -> None:
    """Flower's records refer to themselves, so dropping one frees nothing until Python collects."""
    if holds_model(reply):
        reply.content[model_key(reply)].clear()


def as_reply(parameters: Arrays, weight: float = 1) -> Message:
    """A model that the server has made, in the form in which a strategy takes a client's."""
    metrics = MetricRecord({WEIGHT: weight})
    content = RecordDict({PARAMETERS: to_record(parameters), METRICS: metrics})
    return Message(content, dst_node_id=0, message_type="train")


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


@np.errstate(over="ignore")
def distance(arrays: Arrays, start: Arrays) -> float:
    """The Euclidean distance between two models."""
    squares = 0.0
    for name, array in arrays.items():
        difference = (array - start[name]).ravel()
        own = float(difference @ difference)
        if own == math.inf:  # it may be only the square that is too large for float32
            own = float(np.sum(np.subtract(array, start[name], dtype=np.float64) ** 2))
        squares += own
    return math.sqrt(squares)


@np.errstate(all="ignore")
def is_finite(arrays: Arrays) -> bool:
    """A sum of squares is quick to find. Only if it is not finite is each value looked at."""
    return all(np.isfinite(np.vdot(a, a)) or np.isfinite(a).all() for a in arrays.values())
