"""Deliver messages, and measure what sending them in Flower's wire format would cost.

With many clients, encoding every message would take longer than training. So only a sample is
encoded and timed, and a message of a layout that has been seen is known to have the same size.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from time import perf_counter

from flwr.app import Message, RecordDict

from fedstudy.federation.wire import delivered, envelope_layout, transmit, unpacked

# The sample is a batch's first messages, until it reaches either limit.
MOST_TIMED_MESSAGES = 20
MOST_TIMED_BYTES = 8_000_000
LEAST_TIMED_MESSAGES = 2


@dataclass(frozen=True)
class Delivery:
    """A batch of messages as they arrive, with their exact size and the time to encode them."""

    messages: list[Message]
    size: int
    seconds: float


def deliver(messages: list[Message]) -> Delivery:
    """Messages that share their content when sent, as a round's requests do, arrive sharing it."""
    contents: dict[int, tuple[RecordDict, Hashable]] = {}
    size_by_layout: dict[Hashable, int] = {}
    arrived = []
    sizes = []
    timed: list[tuple[float, int]] = []
    for message in messages:
        content, content_layout = None, None
        if message.has_content():
            if id(message.content) not in contents:
                contents[id(message.content)] = unpacked(message.content)
            content, content_layout = contents[id(message.content)]
        arrived.append(delivered(message, content))
        layout = (envelope_layout(message), content_layout)
        if layout not in size_by_layout or not _is_enough(timed):
            began = perf_counter()
            size_by_layout[layout] = transmit(arrived[-1])[1]
            timed.append((perf_counter() - began, size_by_layout[layout]))
        sizes.append(size_by_layout[layout])
    return Delivery(arrived, sum(sizes), _scaled_seconds(timed, sum(sizes)))


def _is_enough(timed: list[tuple[float, int]]) -> bool:
    if len(timed) >= MOST_TIMED_MESSAGES:
        return True
    return len(timed) >= LEAST_TIMED_MESSAGES and sum(n for _, n in timed) >= MOST_TIMED_BYTES


def _scaled_seconds(timed: list[tuple[float, int]], total_size: int) -> float:
    """The first message is not scaled, since it pays for hashing the arrays that all share."""
    if len(timed) < LEAST_TIMED_MESSAGES:
        return sum(seconds for seconds, _ in timed)
    (first_seconds, first_size), *others = timed
    seconds_per_byte = sum(seconds for seconds, _ in others) / sum(size for _, size in others)
    return first_seconds + seconds_per_byte * (total_size - first_size)
