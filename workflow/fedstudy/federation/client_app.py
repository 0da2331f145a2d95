"""The clients' Flower app: it turns messages into requests to train, and results into replies."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fedstudy.core.errors import UserError, suggest
from fedstudy.core.randomness import stream
from fedstudy.federation.client_state import load_state, save_state
from fedstudy.federation.grid import Exchange
from fedstudy.federation.messages import (
    BUFFERS,
    METRICS,
    WEIGHT,
    from_record,
    model_key,
    to_arrays,
    to_record,
    to_weights,
)
from fedstudy.federation.wire import CLIPPING_NORM, NORM_BIT, dropped_out
from fedstudy.training.client import DropOut
from fedstudy.training.evaluation import predict
from fedstudy.training.trainer import TRAINING_KEYS, Request, Response, Trainer

ROUND = "server-round"
Mod = Callable[[Message, Context, Any], Message]


class Clients:
    """All the clients of a run. `app` is a real ClientApp, which Flower's own engine can run too.

    `clipping_mod` is Flower's mod for a strategy that leaves clipping to its clients.
    `dropout` is the chance that a client fails in a round. With `weigh_equally`, every client
    reports one example, since that number is what Flower's strategies weigh it by.
    """

    def __init__(
        self,
        trainer: Trainer,
        holdouts: list[np.ndarray],
        clipping_mod: Mod | None = None,
        dropout: float = 0.0,
        weigh_equally: bool = False,
    ) -> None:
        self.trainer = trainer
        self.holdouts = holdouts
        self.dropout = dropout
        self.weigh_equally = weigh_equally
        self.device = trainer.examples.inputs.device
        self.round = 0  # for a strategy that does not send it
        self._asked: set[str] = set()
        self._obeyed: set[str] = set()
        self._clipping_mod = clipping_mod
        self.app = ClientApp()
        self.app.train(mods=[self._clip] if clipping_mod else [])(self._train)
        self.app.evaluate()(self._evaluate)

    def request(self, client: int, message: Message, stored: RecordDict) -> Request:
        """What a message asks of a client, with what that client has kept."""
        records = {}
        config: dict[str, Any] = {}
        for name, record in message.content.items():
            if isinstance(record, ArrayRecord):
                records[name] = to_weights(from_record(record), self.device)
            else:  # clients share the message, so each needs its own copy of a list
                config.update({key: copy(value) for key, value in record.items()})
        state, personal = load_state(stored, self.device)
        return Request(
            client=client,
            round=self.round or config[ROUND],
            parameters=records.pop(model_key(message)),
            buffers=records.pop(BUFFERS, {}),
            config=config,
            received=records,
            state=state,
            personal=personal,
        )

    def train_together(self, requests: Exchange) -> None:
        """Give the engine its chance to train at once all clients that got the same model."""
        if not self.trainer.engine.can_fit_together:
            return
        messages = [message for _, message in requests]
        if any(message.metadata.message_type != "train" for message in messages):
            return
        # A round's messages usually share one content, which is then read only once.
        distinct = {id(message.content): message for message in messages}
        models = {cast(ArrayRecord, m.content[model_key(m)]).object_id for m in distinct.values()}
        asks_a_client_twice = len(dict(requests)) < len(requests)
        if len(models) != 1 or asks_a_client_twice:
            return
        read = {key: self.request(0, message, RecordDict()) for key, message in distinct.items()}
        self.trainer.train_ahead(
            [replace(read[id(message.content)], client=client) for client, message in requests]
        )

    def require_all_obeyed(self) -> None:
        """A request that no client has read would silently leave the method as plain FedAvg."""
        ignored = sorted(self._asked - self._obeyed)
        self._asked.clear()
        self._obeyed.clear()
        if ignored:
            raise UserError(
                f"the strategy sends '{ignored[0]}', but no client reads it. Give the row a "
                "'client' that reads it from self.config or self.received, or stop sending it. "
                "Training settings are obeyed by clients that use make_optimizer or self.training. "
                + suggest(ignored[0], [*TRAINING_KEYS, "proximal-mu"])
            )

    def _train(self, message: Message, context: Context) -> Message:
        client = int(context.node_config["partition-id"])
        request = self.request(client, message, context.state)
        if self._drops_out(client, request.round):
            self.trainer.skip(client)
            return dropped_out(message, "dropout")
        try:
            response = self.trainer.train(request)
        except DropOut as reason:
            return dropped_out(message, str(reason))
        save_state(context.state, response.state, response.personal)
        study = self.trainer.training
        changed = {k for k, v in request.config.items() if k not in study or v != study[k]}
        self._asked |= (changed - {ROUND}) | request.received.keys()
        self._obeyed |= response.obeyed
        return Message(self._content(model_key(message), client, response), reply_to=message)

    def _drops_out(self, client: int, round_number: int) -> bool:
        """The same under every strategy, and independent of the client's data."""
        if not self.dropout:
            return False
        return stream(self.trainer.seed, "absence", round_number, client).random() < self.dropout

    def _content(self, model_name: str, client: int, response: Response) -> RecordDict:
        records = {model_name: response.parameters, **response.reply}
        if response.buffers:
            records[BUFFERS] = response.buffers
        content = RecordDict({name: _as_record(record) for name, record in records.items()})
        metrics = {name: _as_metric(name, value) for name, value in response.metrics.items()}
        weight = 1 if self.weigh_equally else len(self.trainer.members[client])
        content[METRICS] = MetricRecord(metrics | {WEIGHT: weight})
        return content

    def _clip(self, message: Message, context: Context, call_next: Any) -> Message:
        assert self._clipping_mod is not None
        reply = call_next(message, context)
        if reply.has_error():
            return reply
        own_bit = reply.content[METRICS].get(NORM_BIT)
        if BUFFERS not in reply.content:  # the mod cannot take those, and the server refuses them
            reply = self._clipping_mod(message, context, lambda *_: reply)
        if own_bit is not None and not reply.has_error():
            # The client has clipped already, so only it knows how large the update was.
            reply.content[METRICS][NORM_BIT] = own_bit
        self._obeyed.add(CLIPPING_NORM)
        return reply

    def _evaluate(self, message: Message, context: Context) -> Message:
        """Test the model on the client's holdout or, if it has none, its training examples."""
        trainer = self.trainer
        client = int(context.node_config["partition-id"])
        request = self.request(client, message, context.state)
        model = trainer.model.holding(request.parameters | request.buffers | request.personal)
        own = self.holdouts[client] if len(self.holdouts[client]) else trainer.members[client]
        measured = trainer.task.measure(*predict(model, trainer.task, trainer.examples, own))
        metrics: dict[str, Any] = {f"eval_{name}": value for name, value in measured.items()}
        content = RecordDict({METRICS: MetricRecord(metrics | {WEIGHT: len(own)})})
        return Message(content, reply_to=message)


def _as_record(value: Any) -> ArrayRecord | ConfigRecord:
    return value if isinstance(value, ArrayRecord | ConfigRecord) else to_record(to_arrays(value))


def _as_metric(name: str, value: Any) -> Any:
    """Flower takes Python's own numbers, and lists of them."""
    if type(value) is float:
        return value
    try:
        numbers = torch.as_tensor(value, dtype=torch.float64).detach()
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"self.metrics['{name}'] must be a number, not {value!r:.40}") from error
    is_list = isinstance(value, list) or numbers.numel() != 1
    return numbers.flatten().tolist() if is_list else numbers.item()
