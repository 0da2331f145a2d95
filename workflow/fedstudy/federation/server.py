"""The server's round: ask clients to train, then aggregate their replies."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Message
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import derived_seed
from fedstudy.federation.messages import (
    BUFFERS,
    WEIGHT,
    Arrays,
    distance,
    from_record,
    metrics_of,
    parameter_views,
    successful,
    to_record,
)
from fedstudy.federation.wrappers import find_attribute, has_own_evaluation, is_private
from fedstudy.training.seeding import seed_globals


@dataclass
class Server:
    """The global model and the strategy. It reaches clients only through a Grid.

    Strategies see parameters alone, so no server optimiser can step a BatchNorm statistic.
    """

    strategy: Strategy
    seed: int
    config: ConfigRecord  # starts with the study's training settings
    parameters: Arrays
    buffers: Arrays = field(default_factory=dict)  # only those that some client has changed

    @property
    def _plays_empty_rounds(self) -> bool:
        """Other strategies sit out a round without clients, since Flower's would wait for some."""
        return find_attribute(self.strategy, "plays_empty_rounds", False)

    def configure(self, round_number: int, grid: Grid, is_empty: bool = False) -> list[Message]:
        """The strategy's messages to the clients that it wants to train."""
        if is_empty and not self._plays_empty_rounds:
            return []
        seed_globals(derived_seed(self.seed, "configure", round_number))
        record = to_record(self.parameters)
        messages = self.strategy.configure_train(round_number, record, self.config, grid)
        messages = self._ready_to_send(messages)
        if not (messages or is_empty):
            raise UserError("the strategy chose no clients")
        return messages

    def describe(self, replies: list[Message]) -> dict[str, Any]:
        """Measure the replies. This comes before aggregation, which may use them up."""
        answers = successful(replies)
        norms = np.array([distance(parameter_views(reply), self.parameters) for reply in answers])
        broken = ~np.isfinite(norms)
        clip_norm = find_attribute(self.strategy, "clipping_norm")
        return {
            "clients": len(answers),
            "failed_clients": len(replies) - len(answers),
            "nonfinite_clients": int(broken.sum()),
            "update_norm": float(np.median(np.where(broken, np.inf, norms))) if answers else None,
            "clip_norm": float(clip_norm) if isinstance(clip_norm, int | float) else None,
        }

    def merge_buffers(self, replies: list[Message], initial: Arrays) -> None:
        """Take the buffers out of the replies, and merge them. `initial` has them all as built."""
        answers = successful(replies)
        sent = [from_record(reply.content.pop(BUFFERS, {})) for reply in answers]
        changed = [name for name in initial if any(name in own for own in sent)]
        if changed and is_private(self.strategy):
            raise UserError(
                f"the model learns the buffer {changed[0]} from the data, which clipping and noise "
                "do not cover. Use GroupNorm in place of BatchNorm, or 'personal: [batch-norm]'"
            )
        merge = find_attribute(self.strategy, "merge_buffer", _weighted_mean)
        weights = [metrics_of(reply)[WEIGHT] for reply in answers]
        for name in changed:
            current = self.buffers.get(name, initial[name])
            stacked = np.stack([own.get(name, current) for own in sent])
            self.buffers[name] = _cast(merge(stacked, weights), current)

    def aggregate(
        self, round_number: int, replies: list[Message]
    ) -> tuple[float, dict[str, float]]:
        """Move the global model on. Returns the seconds that took, and the numbers reported."""
        if not (replies or self._plays_empty_rounds):
            return 0.0, {}
        from_clients = _mean_metrics(successful(replies))
        any_failed = any(reply.has_error() for reply in replies)
        seed_globals(derived_seed(self.seed, "aggregate", round_number))
        began = perf_counter()
        record, from_strategy = self.strategy.aggregate_train(round_number, replies)
        seconds = perf_counter() - began
        if record is not None:
            self.parameters = _laid_out_like(self.parameters, from_record(record))
        elif not any_failed:  # Flower's DP wrappers skip a round in which a client has failed
            raise UserError("the strategy returned no model")
        return seconds, _numbers(from_strategy) | from_clients

    def evaluate(self, round_number: int, grid: Grid) -> dict[str, float]:
        """Have clients test the new model, if the strategy has a use for that."""
        if not has_own_evaluation(self.strategy):
            return {}
        seed_globals(derived_seed(self.seed, "evaluate", round_number))
        record = to_record(self.parameters)
        try:
            messages = self.strategy.configure_evaluate(round_number, record, ConfigRecord(), grid)
            if not (messages := self._ready_to_send(messages or [])):
                return {}
            replies = grid.send_and_receive(messages)
            return _numbers(self.strategy.aggregate_evaluate(round_number, replies))
        except NotImplementedError:  # Flower makes a strategy define both, even if it needs neither
            return {}

    def _ready_to_send(self, messages: Iterable[Message]) -> list[Message]:
        """The messages in the order of their nodes, each with the global buffers."""
        # Flower shuffles its nodes, and the order of a float32 sum changes its result.
        ordered = sorted(messages, key=lambda message: message.metadata.dst_node_id)
        if self.buffers:
            record = to_record(self.buffers)
            for message in ordered:
                message.content[BUFFERS] = record
        return ordered


def _mean_metrics(replies: list[Message]) -> dict[str, float]:
    """Each number's mean over the clients that sent it."""
    records = [metrics_of(reply) for reply in replies]
    sent = [_numbers(record) for record in records]
    names = dict.fromkeys(name for own in sent for name in own)
    means = {name: float(np.mean([own[name] for own in sent if name in own])) for name in names}
    for record in records:  # Flower refuses replies whose metrics have different names
        for name in names.keys() - record.keys():
            record[name] = math.nan
    return means


def _numbers(metrics: Mapping[str, Any] | None) -> dict[str, float]:
    return {
        name: float(value)
        for name, value in (metrics or {}).items()
        if isinstance(value, int | float | np.number) and name != WEIGHT
    }


def _weighted_mean(stacked: np.ndarray, weights: list[Any]) -> np.ndarray:
    return np.average(stacked.astype(np.float64), axis=0, weights=weights)


def _laid_out_like(old: Arrays, new: Arrays) -> Arrays:
    """Restore order and types. Flower promotes to float64, which would double the bytes sent."""
    if {n: np.shape(a) for n, a in new.items()} != {n: a.shape for n, a in old.items()}:
        raise UserError("the strategy returned arrays whose names or shapes are not the model's")
    return {name: _cast(new[name], array) for name, array in old.items()}


def _cast(new: np.ndarray, old: np.ndarray) -> np.ndarray:
    return np.asarray(new if old.dtype.kind == "f" else np.rint(new), old.dtype)
