"""What stands in for Flower's runtime. This is the only file that touches Flower's internals."""

import logging

from flwr.app import Error, Message
from flwr.common.constant import SUPERLINK_NODE_ID, ErrorCode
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
    arrived = inflate_object_from_contents(message_id, parts)
    assert isinstance(arrived, Message)
    for copy in (message, arrived):  # as Flower's grids do, so that a reply can name its message
        copy.metadata.__dict__["_message_id"] = message_id
    return arrived, size


def dropped_out(message: Message, reason: str) -> Message:
    """The reply that Flower gives in place of a client that does not answer."""
    return Message(Error(ErrorCode.NODE_UNAVAILABLE, reason), reply_to=message)


def is_drop_out(reply: Message) -> bool:
    return reply.error.code == ErrorCode.NODE_UNAVAILABLE
