"""The client app: a round's messages in, its replies out."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict

from fedstudy.core.randomness import derived_seed, stream
from fedstudy.federation.messages import (
    BUFFERS,
    METRICS,
    PARAMETERS,
    WEIGHT,
    Arrays,
    from_record,
    to_record,
)
from fedstudy.training.batches import draw_epochs, split_batches
from fedstudy.training.client import Client, Task, Trained, Weights
from fedstudy.training.trainer import Trainer


def to_arrays(weights: Weights) -> Arrays:
    return {name: tensor.detach().cpu().numpy().copy() for name, tensor in weights.items()}


def to_weights(arrays: Arrays, device: torch.device) -> Weights:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


@dataclass
class Clients:
    trainer: Trainer
    examples: list[np.ndarray]  # each client's training indices
    labels: list[np.ndarray]  # and the labels that it trains on
    seed: int
    method: type[Client] = Client
    states: dict[int, Arrays] = field(default_factory=dict)

    def answer(self, round_number: int, messages: dict[int, Message]) -> list[Message]:
        """`messages` maps clients to what each has received."""
        decoded: dict[str, Weights] = {}  # equal records are moved to the device once
        tasks = [self._task(round_number, n, message, decoded) for n, message in messages.items()]
        trained = self.trainer.train(tasks)
        return list(map(self._reply, messages.values(), tasks, trained))

    def _task(
        self, round_number: int, number: int, message: Message, decoded: dict[str, Weights]
    ) -> Task:
        device, settings = self.trainer.images.device, self.trainer.settings
        # Only hooks known to leave their inputs alone may share them.
        shared = vars(self.method).get("stackable", False)
        received = {}
        for name, record in message.content.array_records.items():
            identity = record.object_id if shared else f"{number}/{name}"
            if identity not in decoded:
                decoded[identity] = to_weights(from_record(record), device)
            received[name] = decoded[identity]
        buffers = received.pop(BUFFERS, {})
        start = received.pop(model_key(message))
        config: dict[str, Any] = {}
        for config_record in message.content.config_records.values():
            config.update(config_record)
        rng = stream(self.seed, "batches", round_number, number)
        draws = draw_epochs(self.examples[number], self.labels[number], settings.epochs, rng)
        avoid_single = self.trainer.network.has_batch_norm
        batches = split_batches(draws, settings.batch_size, avoid_single=avoid_single)
        state = to_weights(self.states.get(number, {}), device)
        client = self.method(number, start, config, settings, len(batches), state, received)
        return Task(
            client, buffers, batches, derived_seed(self.seed, "dropout", round_number, number)
        )

    def _reply(self, message: Message, task: Task, trained: Trained) -> Message:
        client = task.client
        torch.manual_seed(task.seed + 1)  # a hook that draws must not depend on who trained last
        sent = client.update(trained.parameters)
        records = {model_key(message): {name: sent[name] for name in client.start}, **client.reply}
        if trained.buffers:
            records[BUFFERS] = trained.buffers
        self.states[client.number] = to_arrays(client.state)
        content: dict[str, ArrayRecord | MetricRecord] = {
            name: to_record(to_arrays(weights)) for name, weights in records.items()
        }
        metrics: dict[str, Any] = {name: float(value) for name, value in client.metrics.items()}
        metrics |= {WEIGHT: len(self.examples[client.number]), "train_loss": trained.loss}
        content[METRICS] = MetricRecord(metrics)
        return Message(RecordDict(dict(content)), reply_to=message)


def model_key(message: Message) -> str:
    """Strategies may rename the model's record; it is then the first."""
    names = [name for name in message.content.array_records if name != BUFFERS]
    return PARAMETERS if PARAMETERS in names else names[0]
