"""Let attackers find out what the server would make of some replies."""

from copy import copy, deepcopy
from dataclasses import replace

from flwr.app import ArrayRecord, Message, RecordDict
from flwr.serverapp.strategy import Strategy

from fedstudy.core.randomness import derived_seed
from fedstudy.federation.messages import BUFFERS, Arrays, free_parameters
from fedstudy.federation.server import Server
from fedstudy.federation.wire import delivered
from fedstudy.training.seeding import seeded


def rehearse(server: Server, rule: Strategy, round_number: int, replies: list[Message]) -> Arrays:
    """The model that a copy of `rule` gives. Neither the server nor the replies are changed.

    The copy has random numbers of its own, the same for all of a round's rehearsals. So attackers
    know the rule and its state, but not the buckets or the noise that the server is about to draw.
    """
    twin = replace(server, strategy=deepcopy(rule), seed=derived_seed(server.seed, "rehearsal"))
    copies = [_copy_of(reply) for reply in replies]
    with seeded(twin.seed):  # afterwards, the attack's own draws go on from where they were
        twin.aggregate(round_number, copies)
    for reply in copies:
        free_parameters(reply)
    return twin.parameters


def _copy_of(reply: Message) -> Message:
    """As the strategy would get it. Arrays' bytes cannot be changed, so they are shared."""
    if reply.has_error():
        return delivered(reply, None)
    content = RecordDict()
    for name, record in reply.content.items():
        if not isinstance(record, ArrayRecord):
            content[name] = deepcopy(record)
        elif name != BUFFERS:
            content[name] = ArrayRecord({key: copy(array) for key, array in record.items()})
    return delivered(reply, content)
