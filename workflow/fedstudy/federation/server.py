"""One round: configure, send, train, send back, aggregate."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol, cast

import numpy as np
import torch
from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import derived_seed, stream
from fedstudy.federation.clients import Clients, model_key
from fedstudy.federation.messages import (
    BUFFERS,
    WEIGHT,
    Arrays,
    flatten,
    from_record,
    metrics_of,
    to_record,
)
from fedstudy.federation.wire import FIRST_NODE, Roster, transmit


class Adversary(Protocol):
    def relabel(self, labels: list[np.ndarray], classes: int) -> list[np.ndarray]: ...

    def tamper(self, round_number: int, start: Arrays, replies: dict[int, Message]) -> None: ...


@dataclass(frozen=True)
class Setting:
    """What a strategy's builder may need to know about the run."""

    clients: int
    sampled: int


@dataclass
class Server:
    """Strategies see parameters only, so no server optimiser can step a BatchNorm statistic."""

    strategy: Strategy
    parameters: Arrays
    buffers: Arrays
    config: ConfigRecord

    def play_round(
        self, number: int, clients: Clients, sampled: int, adversary: Adversary | None
    ) -> dict[str, Any]:
        """Move the global model on by one round, and return what was measured."""
        messages = self._configure(number, clients, sampled)
        began, warm_up = perf_counter(), clients.trainer.warm_up
        messages, bytes_down, time_down = transmit(messages)
        addressed = {message.metadata.dst_node_id - FIRST_NODE: message for message in messages}
        replies = clients.answer(number, addressed)
        if adversary:
            adversary.tamper(number, self.parameters, dict(zip(addressed, replies, strict=True)))
        replies, bytes_up, time_up = transmit(replies)
        elapsed = perf_counter() - began - (clients.trainer.warm_up - warm_up)
        # Before aggregation, which may consume the replies and moves the clip norm.
        measured = {
            "train_time": elapsed - time_down - time_up,
            "comm_time": time_down + time_up,
            "bytes_down": bytes_down,
            "bytes_up": bytes_up,
            "clients": len(replies),
            "clip_norm": getattr(self.strategy, "clipping_norm", None),
            **self._update_norms(replies),
        }
        self._merge_buffers(replies)
        seed_globals(derived_seed(clients.seed, "aggregate", number))
        began = perf_counter()
        record, _ = self.strategy.aggregate_train(number, replies)
        measured["agg_time"] = perf_counter() - began
        if record is None:
            raise UserError(f"the strategy returned no model in round {number}")
        self.parameters = _like(self.parameters, from_record(record))
        return measured

    def _configure(self, number: int, clients: Clients, sampled: int) -> list[Message]:
        chosen = stream(clients.seed, "sampling", number).permutation(len(clients.examples))[
            :sampled
        ]
        seed_globals(derived_seed(clients.seed, "configure", number))
        roster = cast(Grid, Roster(sorted(chosen.tolist())))
        messages = self.strategy.configure_train(
            number, to_record(self.parameters), self.config, roster
        )
        # Flower shuffles its nodes, and order changes a float32 sum.
        ordered = sorted(messages, key=lambda message: message.metadata.dst_node_id)
        if not ordered:
            raise UserError(f"the strategy chose no clients in round {number}")
        if self.buffers:
            for message in ordered:
                message.content[BUFFERS] = to_record(self.buffers)
        return ordered

    def _update_norms(self, replies: list[Message]) -> dict[str, float]:
        start = flatten(self.parameters)
        sent = (flatten(from_record(reply.content[model_key(reply)])) for reply in replies)
        norms = np.array([np.linalg.norm(vector - start) for vector in sent])
        broken = ~np.isfinite(norms)
        median = float(np.median(np.where(broken, np.inf, norms)))
        return {"update_norm": median, "nonfinite_clients": int(broken.sum())}

    def _merge_buffers(self, replies: list[Message]) -> None:
        if self.buffers:
            merge: Callable[[np.ndarray, list[Any]], np.ndarray]
            merge = getattr(self.strategy, "merge_buffer", _weighted_mean)
            sent = [from_record(reply.content.pop(BUFFERS)) for reply in replies]
            weights = [metrics_of(reply)[WEIGHT] for reply in replies]
            merged = {n: merge(np.stack([one[n] for one in sent]), weights) for n in self.buffers}
            self.buffers = _like(self.buffers, merged)


def _weighted_mean(stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
    return np.average(stacked.astype(np.float64), axis=0, weights=weights)


def _like(old: Arrays, new: Arrays) -> Arrays:
    """Restore order and types: Flower promotes to float64, which would double the bytes sent."""
    if {n: np.shape(a) for n, a in new.items()} != {n: a.shape for n, a in old.items()}:
        raise UserError("the strategy returned arrays whose names or shapes are not the model's")
    return {
        name: np.asarray(new[name] if array.dtype.kind == "f" else np.rint(new[name]), array.dtype)
        for name, array in old.items()
    }


def seed_globals(seed: int) -> None:
    """Flower samples nodes with `random` and draws privacy noise from `np.random`."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    torch.manual_seed(seed)
