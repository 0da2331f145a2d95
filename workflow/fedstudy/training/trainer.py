"""One client's round, from the weights that it receives to those that it sends back."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fedstudy.core.errors import UserError
from fedstudy.core.randomness import derived_seed
from fedstudy.core.settings import TrainingSettings
from fedstudy.training.batches import Batches, Examples
from fedstudy.training.client import Client, Weights, overrides
from fedstudy.training.engines.plain import Engine, Fitted
from fedstudy.training.evaluation import predict
from fedstudy.training.gradients import before_every_step
from fedstudy.training.inputs.augmented import Augmented
from fedstudy.training.method import JoinedClient, Method, WatchedDict
from fedstudy.training.model import SharedModel, copied, find_last_layer, personal_names, weights_of
from fedstudy.training.precision import in_precision
from fedstudy.training.schedule import in_round
from fedstudy.training.seeding import seed_globals
from fedstudy.training.tasks import Task

TRAINING_KEYS = [setting.name for setting in fields(TrainingSettings)]
ALWAYS_OBEYED = {"batch_size", "epochs", "steps", "precision"}  # whatever a client's code does
TRAIN_LOSS = "train_loss"


@dataclass
class Request:
    """What one client is given in one round."""

    client: int
    round: int
    parameters: Weights
    buffers: Weights = field(default_factory=dict)  # only those that training has ever changed
    config: dict[str, Any] = field(default_factory=dict)
    received: dict[str, Weights] = field(default_factory=dict)
    state: dict[str, Any] = field(default_factory=dict)  # what the client's code has kept
    personal: Weights = field(default_factory=dict)  # the weights that it has kept


@dataclass(frozen=True)
class Response:
    """What one client sends back and keeps."""

    parameters: Weights
    buffers: Weights  # only those that it changed
    reply: dict[str, Any]
    metrics: dict[str, Any]
    state: dict[str, Any]
    personal: Weights
    obeyed: set[str]  # the config keys and records that it read


@dataclass
class Trainer:
    """Trains and personalises any of a run's clients."""

    model: SharedModel
    task: Task
    examples: Examples
    members: list[np.ndarray]  # the indices of each client's training examples
    seed: int
    training: Mapping[str, Any]  # the study's settings
    method: Method
    engine: Engine
    most_steps: int | None = None  # set for a trial

    def __post_init__(self) -> None:
        inputs = self.examples.inputs
        sample = inputs.plain(torch.zeros(2, dtype=torch.int64, device=inputs.device))
        self.last_layer = find_last_layer(self.model.module, sample)
        self.personal = personal_names(self.model.module, self.method.personal, self.last_layer)
        self.shared = [name for name in self.model.trainable if name not in self.personal]
        self._fitted_ahead: dict[int, Fitted] = {}
        if not self.shared:
            raise UserError("personal: every parameter is personal, so nothing is left to federate")

    def train_ahead(self, requests: list[Request]) -> None:
        """Let the engine fit these clients all at once, if it can. `train` then finishes each."""
        own_training = ("fit", "step", "objective", "loss", "make_optimizer")
        if self.personal or overrides(self.method.client, *own_training):
            return
        if isinstance(self.examples.inputs, Augmented):  # the user's Python runs for every batch
            return
        clients, batches = zip(*map(self._join, requests), strict=True)
        fitted = self.engine.fit_together(self.model, list(clients), list(batches))
        self._fitted_ahead = {requests[place].client: one for place, one in enumerate(fitted)}

    def skip(self, client: int) -> None:
        """This client drops out. It was in its stack all the same, so that stacks keep one size."""
        self._fitted_ahead.pop(client, None)

    def train(self, request: Request) -> Response:
        before = request.parameters | request.buffers | request.personal
        fitted = self._fitted_ahead.pop(request.client, None)
        model = self.model.module if fitted else self.model.holding(before).train()
        seed = derived_seed(self.seed, "dropout", request.round, request.client)
        seed_globals(seed)
        joined, batches = self._join(request)
        if fitted:
            after, loss = fitted
            joined.steps_taken = len(batches)
            joined.config.read.update(TRAINING_KEYS)
        else:
            loss = self._fit(joined, model, batches)
            after = weights_of(model)
        if overrides(joined.client, "update"):
            seed_globals(seed + 1)  # the same draws whichever engine did the training
        sent = joined.update(copied({name: after[name] for name in self.shared}))
        client = joined.client
        read = joined.keys_obeyed() | joined.received.read
        return Response(
            parameters=self._checked(sent, request.parameters, client),
            buffers=self._changed_buffers(after, before),
            reply=client.reply,
            metrics={TRAIN_LOSS: loss} | client.metrics,
            state=joined.state,
            personal=copied({name: after[name] for name in self.personal}),
            obeyed=read | self.method.mentioned | ALWAYS_OBEYED,
        )

    def personalize(self, request: Request) -> nn.Module:
        """The model that a client is tested with. This is no round, so `lr` has not decayed."""
        model = self.model.holding(request.parameters | request.buffers | request.personal).train()
        seed_globals(derived_seed(self.seed, "personalize", request.round, request.client))
        joined, batches = self._join(request, is_scheduled=False)
        with self._outside_a_round(joined):
            own = joined.client.personalize(model, batches)
        if not isinstance(own, nn.Module | None):
            raise UserError(
                f"personalize must return a model, not {type(own).__name__}",
                about=joined.client.personalize,
            )
        own = model if own is None else own
        if self.method.finetune:
            request = replace(request, config={**request.config, **self.method.finetune})
            joined, batches = self._join(request, is_scheduled=False, method=Method())
            with self._outside_a_round(joined):
                joined.client.fit(own.train(), batches)
        return own

    @contextmanager
    def _outside_a_round(self, joined: JoinedClient) -> Iterator[None]:
        """Precision and clipping hold as in a round, but nothing corrects the gradients."""
        precision = in_precision(joined.client._settings, self.examples.inputs.device)
        with precision, before_every_step(joined.clip_gradients):
            yield

    def _settings(self, request: Request) -> TrainingSettings:
        config = {**self.training, **request.config}
        if self.training.get("steps") and config.get("epochs"):
            config["steps"] = 0  # the study counts steps, but the strategy asks for epochs
        return TrainingSettings(**{key: config[key] for key in TRAINING_KEYS if key in config})

    def _batches(self, request: Request, settings: TrainingSettings) -> Batches:
        return Batches(
            self.examples,
            self.members[request.client],
            (self.seed, request.round, request.client),
            settings.batch_size,
            settings.epochs,
            avoid_single=self.model.has_batch_norm,
            limit=self.most_steps,
            steps=settings.steps,
        )

    def _join(
        self, request: Request, is_scheduled: bool = True, method: Method | None = None
    ) -> tuple[JoinedClient, Batches]:
        settings = self._settings(request)
        if is_scheduled:
            settings = in_round(settings, request.round)
        batches = self._batches(request, settings)
        own_targets = self.examples.targets[self.members[request.client]]
        attributes = {
            "number": request.client,
            "round": request.round,
            "start": dict(request.parameters),
            "label_counts": self.task.label_counts(own_targets),
            "last_layer": self.last_layer,
            "steps": len(batches),
            "config": WatchedDict({**self.training, **request.config, "lr": settings.lr}),
            "state": dict(request.state),
            "received": WatchedDict(request.received),
            "reply": {},
            "metrics": {},
            "_task": self.task,
            "_settings": settings,
        }
        return JoinedClient(method or self.method, attributes), batches

    def _fit(self, joined: JoinedClient, model: nn.Module, batches: Batches) -> float:
        """Run the client's `fit`, and return its training loss."""
        losses = _record_objective(joined.client, model)
        with in_precision(joined.client._settings, self.examples.inputs.device):
            loss = self.engine.fit(joined, model, batches, has_own_loop=self.method.has_own_loop)
        del vars(joined.client)["objective"]  # a cycle, which would keep the weights in memory
        if loss is not None:
            return loss
        if losses:
            return torch.stack(losses).mean().item()
        # The client's own loop did not call `objective`, so test the result on the same examples.
        scores, targets = predict(model, self.task, self.examples, batches.indices)
        return self.task.loss(scores, targets).item()

    def _changed_buffers(self, after: Weights, before: Weights) -> Weights:
        """Frozen weights and constants are the same everywhere, so they are never sent."""
        others = after.keys() - self.shared - self.personal
        start = self.model.initial | before
        changed = [n for n in after if n in others and not torch.equal(after[n], start[n])]
        return copied({name: after[name] for name in changed})

    @staticmethod
    def _checked(sent: Any, start: Weights, client: Client) -> Weights:
        for name, weight in start.items():
            found = sent.get(name) if isinstance(sent, Mapping) else None
            if not isinstance(found, Tensor) or found.shape != weight.shape:
                raise UserError(
                    f"the client's update must return a tensor of shape {tuple(weight.shape)} "
                    f"for '{name}', and likewise for every other parameter",
                    about=client.update,
                )
        return {name: sent[name] for name in start}


def _record_objective(client: Client, model: nn.Module) -> list[Tensor]:
    """A list that gains the first value of `client.objective` for each batch that `model` sees."""
    losses: list[Tensor] = []
    objective = client.objective
    last_inputs = None

    def recording(trained: nn.Module, inputs: Tensor, *others: Any, **named: Any) -> Tensor:
        nonlocal last_inputs
        loss = objective(trained, inputs, *others, **named)
        if not isinstance(loss, Tensor) or loss.numel() != 1:
            raise UserError(
                "objective must return the batch's loss as a tensor of one number", about=objective
            )
        if trained is model and inputs is not last_inputs:
            losses.append(loss.detach().reshape(()))
            last_inputs = inputs
        return loss

    vars(client)["objective"] = recording
    return losses
