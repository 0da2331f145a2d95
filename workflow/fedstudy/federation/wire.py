"""What stands in for Flower's runtime. This is the only file that imports Flower's internals."""

import logging
from collections.abc import Hashable
from copy import copy
from secrets import token_hex
from typing import cast

from flwr.app import ArrayRecord, Error, Message, RecordDict
from flwr.app.message.message import make_message
from flwr.common.constant import FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE, SUPERLINK_NODE_ID, ErrorCode
from flwr.common.serde_utils import metadata_to_proto
from flwr.supercore.differential_privacy import KEY_CLIPPING_NORM, KEY_NORM_BIT
from flwr.supercore.inflatable.inflatable_object import (
    get_all_nested_objects,
    no_object_id_recompute,
)
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

RUN_ID = 1
FIRST_NODE = SUPERLINK_NODE_ID + 1  # the node of client 0
CLIPPING_NORM = KEY_CLIPPING_NORM  # what Flower's client-side DP wrappers send
NORM_BIT = KEY_NORM_BIT  # and what the adaptive one expects back
CHUNK_BYTES = FLWR_PRIVATE_MAX_ARRAY_CHUNK_SIZE
ID_BYTES = 32  # as in the SHA-256 digests that Flower uses for ids


def act_as_server() -> Run:
    """Flower stamps each new message with the identity of its process, so give this one some."""
    TaskIdentity.run_id = RUN_ID
    TaskIdentity.task_id = 1
    TaskIdentity.node_id = SUPERLINK_NODE_ID
    logging.getLogger("flwr").setLevel(logging.WARNING)
    return Run.create_empty(RUN_ID)


def transmit(message: Message) -> tuple[Message, int]:
    """Encode and decode a message as Flower's transport does. Returns it, and its size."""
    with no_object_id_recompute():
        message_id = message.object_id
        parts = {key: part.deflate() for key, part in get_all_nested_objects(message).items()}
    size = sum(map(len, parts.values()))  # before decoding, which empties `parts`
    return cast(Message, inflate_object_from_contents(message_id, parts)), size


def unpacked(content: RecordDict) -> tuple[RecordDict, Hashable]:
    """What `transmit` would deliver, without copying or hashing any array's bytes, and its layout.

    Contents with equal layouts have the same size when encoded. Flower cuts arrays into chunks and
    sends equal pieces only once, so a layout says which pieces are equal.
    """
    arrived = RecordDict()
    layout: list[Hashable] = []
    pieces: list[bytes] = []
    for name, record in content.items():
        layout.append((name, type(record)))
        if isinstance(record, ArrayRecord):
            arrived[name] = own = ArrayRecord()
            for key, array in record.items():
                own[key] = copy(array)
                layout.append((key, array.dtype, tuple(array.shape), array.stype, len(array.data)))
                pieces += _chunks(array.data)
        else:
            pieces.append(record.deflate())
            arrived[name] = record.inflate(pieces[-1])
            layout.append(len(pieces[-1]))
    return arrived, (*layout, *map(pieces.index, pieces))


def _chunks(data: bytes) -> list[bytes]:
    return [data[start : start + CHUNK_BYTES] for start in range(0, len(data), CHUNK_BYTES)]


def envelope_layout(message: Message) -> Hashable:
    """All that decides the encoded size of a message, apart from its content."""
    error = (message.error.code, message.error.reason) if message.has_error() else None
    return metadata_to_proto(message.metadata).ByteSize(), error


def delivered(message: Message, content: RecordDict | None) -> Message:
    """The message as its receiver has it. Both copies get an id, by which a reply can name it."""
    message.metadata.__dict__["_message_id"] = token_hex(ID_BYTES)
    error = message.error if message.has_error() else None
    return make_message(copy(message.metadata), content, error)


def dropped_out(message: Message, reason: str) -> Message:
    """The reply that Flower gives in place of a client that does not answer."""
    return Message(Error(ErrorCode.NODE_UNAVAILABLE, reason), reply_to=message)


def is_drop_out(reply: Message) -> bool:
    return reply.error.code == ErrorCode.NODE_UNAVAILABLE
