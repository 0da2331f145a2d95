"""Keeps each client's model in memory only once while Flower clips it."""

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict


class _FreeingRecords(RecordDict):
    def __setitem__(self, key: str, value: ArrayRecord | MetricRecord | ConfigRecord) -> None:
        replaced = self.get(key)
        super().__setitem__(key, value)
        if isinstance(replaced, ArrayRecord) and replaced is not value:
            replaced.clear()


def ready_for_clipping(reply: Message) -> Message:
    """Flower's clipping puts a new record into the reply, and this frees the old one at once.

    A record refers to itself, so it would otherwise stay until Python next collects.
    """
    if reply.has_content():
        reply.content = _FreeingRecords(dict(reply.content))
    return reply
