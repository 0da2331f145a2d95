"""Compress clients' updates on their way to the server, so that the bytes counted are true."""

import numpy as np
from flwr.app import Message, RecordDict

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import stream
from fedstudy.federation.messages import (
    Arrays,
    flatten,
    from_record,
    holds_model,
    parameter_views,
    parameters_of,
    set_parameters,
    to_record,
    unflatten,
)

UNSENT = "unsent"  # the record in a client's state that holds what compression has left out


class Compressor:
    """Turns an update into a few small arrays, and back. Annotated attributes are its arguments.

    With `error_feedback`, a client adds whatever was lost to its next update.
    """

    error_feedback: bool = True

    def encode(self, update: np.ndarray, rng: np.random.Generator) -> Arrays:
        """The arrays to send, by name. `update` is the whole model's, as one float32 vector."""
        raise NotImplementedError

    def decode(self, sent: Arrays, size: int) -> np.ndarray:
        """The server's idea of the update, which has `size` numbers, from those arrays alone."""
        raise NotImplementedError


class Uplink:
    """Applies a compressor to replies. Strategies get whole models, and need not know of it."""

    def __init__(self, compressor: Compressor, seed: int) -> None:
        self.compressor = compressor
        self.seed = seed
        self.round = 0

    def compress(self, client: int, request: Message, reply: Message, stored: RecordDict) -> None:
        """Put the encoded update in the place of the reply's model."""
        if not holds_model(reply):
            return
        change = flatten(parameter_views(reply)) - flatten(parameter_views(request))
        update = change.astype(np.float32)
        if UNSENT in stored:
            update += from_record(stored.pop(UNSENT))[UNSENT]
        rng = stream(self.seed, "compression", self.round, client)
        sent = self.compressor.encode(update.copy(), rng)
        if not isinstance(sent, dict) or any(np.asarray(a).dtype == object for a in sent.values()):
            raise UserError("encode must return a dictionary of NumPy arrays")
        set_parameters(reply, sent)
        if self.compressor.error_feedback:
            unsent = update - self._decoded(reply, len(update))
            if np.isfinite(unsent).all():  # or one broken round would spoil all later ones
                stored[UNSENT] = to_record({UNSENT: unsent})

    def expand(self, request: Message, reply: Message) -> None:
        """The reverse of `compress`, at the server."""
        if holds_model(reply):
            start = parameter_views(request)
            origin = flatten(start)
            set_parameters(reply, unflatten(origin + self._decoded(reply, len(origin)), start))

    def _decoded(self, reply: Message, size: int) -> np.ndarray:
        update = np.asarray(self.compressor.decode(parameters_of(reply), size), np.float32)
        if update.shape != (size,):
            raise UserError(f"decode must return a vector of {size} numbers, not {update.shape}")
        return update
